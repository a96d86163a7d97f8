-- The site revision from which the door's newest bundle was derived.
ALTER TABLE pairings ADD COLUMN sent_revision INTEGER NOT NULL DEFAULT 0;

-- The operator ended the lockdown at this site, so a lockdown on the door is not a conflict.
ALTER TABLE pairings ADD COLUMN lockdown_released INTEGER NOT NULL DEFAULT 0;

ALTER TABLE pairings ADD COLUMN version TEXT;

-- The permissions in a bundle, as JSON. Doors with equal permissions share a row.
-- The padding keeps the body on overflow pages, which are zeroed when freed (see sample_data).
CREATE TABLE manifests (
    digest TEXT PRIMARY KEY,
    padding BLOB NOT NULL DEFAULT (zeroblob(4096)),
    body BLOB NOT NULL
);

-- Each bundle that a door may hold: the one that it last confirmed, and those sent since.
CREATE TABLE deliveries (
    door_id TEXT NOT NULL REFERENCES doors (id) ON DELETE CASCADE,
    serial INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    digest TEXT NOT NULL,
    threshold REAL NOT NULL,
    PRIMARY KEY (door_id, serial)
) WITHOUT ROWID;

CREATE TRIGGER delivery_deleted AFTER DELETE ON deliveries BEGIN
    DELETE FROM manifests
    WHERE digest = old.digest AND NOT EXISTS (SELECT 1 FROM deliveries WHERE digest = old.digest);
END;

-- A copy of each door's settings file, without passwords, for `door add --replace`.
CREATE TABLE door_settings (
    door_id TEXT PRIMARY KEY REFERENCES doors (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);

-- A face denial has no subject_id, and is found by its nearest member.
CREATE INDEX events_by_person ON events (ifnull(subject_id, nearest_id), filed_at, id, category);

DROP INDEX events_by_subject;

-- Alarms, and signs of an edited log, until they are acknowledged.
CREATE TABLE open_alarms (event_id INTEGER PRIMARY KEY REFERENCES events (id) ON DELETE CASCADE);

INSERT INTO open_alarms
SELECT id FROM events WHERE category IN (SELECT id FROM event_categories WHERE kind = 'alarm');

CREATE TABLE snapshots (
    event_id INTEGER PRIMARY KEY REFERENCES events (id) ON DELETE CASCADE,
    door_id TEXT NOT NULL,
    snapshot_id TEXT NOT NULL,  -- the door's id for it
    filed_at REAL NOT NULL,
    padding BLOB NOT NULL DEFAULT (zeroblob(4096)),
    jpeg BLOB  -- null until it has been fetched from the door
);

CREATE INDEX snapshots_by_time ON snapshots (door_id, filed_at);

CREATE INDEX snapshots_pending ON snapshots (door_id) WHERE jpeg IS NULL;

CREATE TRIGGER subject_snapshots_erased AFTER INSERT ON erasures WHEN EXISTS (SELECT 1 FROM snapshots) BEGIN
    DELETE FROM snapshots
    WHERE event_id IN (SELECT id FROM events WHERE ifnull(subject_id, nearest_id) = +new.subject_id);
END;

-- Deleting a subject cascades to the labels that name them.
CREATE TRIGGER labelled_snapshot_erased AFTER DELETE ON labels
WHEN old.subject_id NOT IN (SELECT id FROM subjects) AND old.subject_id IS NOT NULL BEGIN
    DELETE FROM snapshots WHERE event_id = old.event_id;
END;
