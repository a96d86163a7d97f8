-- How far each door's log is collected. A row outlives its door, whose events keep their door's name.
CREATE TABLE logs (
    door_id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    sequence INTEGER,
    digest TEXT
);

-- Each combination that has occurred. A filter picks a few of these, so that one index serves every filter.
CREATE TABLE event_categories (
    id INTEGER PRIMARY KEY,
    door_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    method TEXT,
    reason TEXT
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    category INTEGER NOT NULL,
    door_id TEXT NOT NULL,
    sequence INTEGER,  -- with digest, its place in the door's log; null for what the laptop noted itself
    digest TEXT,
    filed_at REAL NOT NULL,  -- `at` where that can be trusted, else the latest time that it can have been
    kind TEXT NOT NULL,
    at REAL NOT NULL,
    clock_trusted INTEGER NOT NULL,
    method TEXT,
    reason TEXT,
    subject_id TEXT,
    detail TEXT,
    extractor_id TEXT,
    threshold REAL,
    gallery_size INTEGER,
    track INTEGER,
    tries INTEGER,
    nearest_id TEXT,
    score REAL,
    runner_up_id TEXT,
    runner_up_score REAL,
    quality REAL,
    UNIQUE (door_id, sequence, digest)
);

CREATE INDEX events_by_time ON events (filed_at);

CREATE INDEX events_by_category ON events (category, filed_at);

CREATE INDEX events_by_subject ON events (subject_id, category, filed_at) WHERE subject_id IS NOT NULL;
