CREATE TABLE subjects (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE,
    enrolled_at REAL NOT NULL,
    all_doors INTEGER NOT NULL DEFAULT 1,  -- Its own flag: losing one's last group must not open every door.
    suspended INTEGER NOT NULL DEFAULT 0,
    first_day TEXT,
    last_day TEXT,
    consent_day TEXT,
    consent_note TEXT NOT NULL DEFAULT ''
);

CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    subject_id TEXT NOT NULL REFERENCES subjects (id) ON DELETE CASCADE,
    digest TEXT NOT NULL,  -- Of the file that the sample came from.
    added_at REAL NOT NULL,
    quality REAL NOT NULL
);

CREATE INDEX samples_by_subject ON samples (subject_id);

-- A page of such a table holds at most the first 1,002 bytes of a row, and SQLite leaves stale copies of those
-- when it moves rows. The padding pushes the face onto overflow pages, which never move and are zeroed when freed.
CREATE TABLE sample_data (
    sample_id INTEGER PRIMARY KEY REFERENCES samples (id) ON DELETE CASCADE,
    padding BLOB NOT NULL DEFAULT (zeroblob(1024)),
    template BLOB NOT NULL,
    chip BLOB NOT NULL
) WITHOUT ROWID;

-- Apart from the chips, so that making a bundle reads no picture.
CREATE TABLE face_references (
    subject_id TEXT PRIMARY KEY REFERENCES subjects (id) ON DELETE CASCADE,
    vector BLOB NOT NULL
);

CREATE TABLE cards (
    value INTEGER PRIMARY KEY,  -- What a reader sends.
    number TEXT NOT NULL,  -- As it was typed, with its leading zeros.
    subject_id TEXT NOT NULL REFERENCES subjects (id) ON DELETE CASCADE
);

CREATE INDEX cards_by_subject ON cards (subject_id);

CREATE TABLE pins (
    hash TEXT PRIMARY KEY,
    subject_id TEXT NOT NULL REFERENCES subjects (id) ON DELETE CASCADE,
    duress INTEGER NOT NULL,
    UNIQUE (subject_id, duress)
) WITHOUT ROWID;

CREATE TABLE erasures (
    subject_id TEXT PRIMARY KEY,
    revision INTEGER NOT NULL,  -- The first one without this subject.
    at REAL NOT NULL
) WITHOUT ROWID;
