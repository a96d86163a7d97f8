CREATE TABLE groups (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE
);

CREATE TABLE memberships (
    subject_id TEXT NOT NULL REFERENCES subjects (id) ON DELETE CASCADE,
    group_id TEXT NOT NULL REFERENCES groups (id) ON DELETE CASCADE,
    PRIMARY KEY (subject_id, group_id)
) WITHOUT ROWID;

CREATE INDEX memberships_by_group ON memberships (group_id);

CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE,
    spans TEXT NOT NULL,  -- JSON: [[weekday, start, end], ...]
    on_holidays INTEGER NOT NULL
);

-- NULL means every door, or any time. So a permit goes with its door or schedule, and is never set to NULL.
CREATE TABLE permits (
    group_id TEXT NOT NULL REFERENCES groups (id) ON DELETE CASCADE,
    door_id TEXT REFERENCES doors (id) ON DELETE CASCADE,
    schedule_id TEXT REFERENCES schedules (id) ON DELETE CASCADE
);

CREATE TABLE holidays (
    day TEXT PRIMARY KEY,
    name TEXT NOT NULL
) WITHOUT ROWID;

-- By name, so that a door that is removed and paired again keeps its stricter mode and its lockdown.
CREATE TABLE door_rules (
    door_name TEXT PRIMARY KEY COLLATE NOCASE,
    mode TEXT NOT NULL,
    lockdown INTEGER NOT NULL,
    unlocked_schedule_id TEXT REFERENCES schedules (id) ON DELETE SET NULL
) WITHOUT ROWID;

CREATE TRIGGER door_renamed AFTER UPDATE OF name ON doors BEGIN
    UPDATE OR REPLACE door_rules SET door_name = new.name WHERE door_name = old.name; END;

CREATE TRIGGER door_removed AFTER DELETE ON doors BEGIN
    UPDATE door_rules SET unlocked_schedule_id = NULL WHERE door_name = old.name; END;
