ALTER TABLE door_rules ADD COLUMN skip_turn INTEGER NOT NULL DEFAULT 0;

ALTER TABLE door_rules ADD COLUMN snapshots INTEGER NOT NULL DEFAULT 0;

ALTER TABLE door_rules ADD COLUMN snapshot_retention_days INTEGER NOT NULL DEFAULT 7;

-- A door that is paired again under the same name inherits restrictions, but no opt-in.
CREATE TRIGGER door_options_reset AFTER DELETE ON doors BEGIN
    UPDATE door_rules SET skip_turn = 0, snapshots = 0 WHERE door_name = old.name; END;
