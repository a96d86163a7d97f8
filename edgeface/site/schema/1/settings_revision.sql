CREATE TABLE revision (number INTEGER NOT NULL);

INSERT INTO revision VALUES (0);

CREATE TRIGGER setting_changed AFTER INSERT ON settings
WHEN new.name IN (
    'template', 'detector', 'extractor_id', 'time_zone', 'pin_salt', 'fpir', 'tuned',
    'retention_days', 'lockdown'
) BEGIN UPDATE revision SET number = number + 1; END;
