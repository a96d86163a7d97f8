CREATE TABLE entries (
    sequence INTEGER PRIMARY KEY,
    body TEXT NOT NULL,  -- the event, as JSON
    digest TEXT NOT NULL
);

-- The two ends of the chain: 'tail' is the last entry that expired, 'head' the last one written.
CREATE TABLE ends (
    name TEXT PRIMARY KEY,
    sequence INTEGER NOT NULL,
    digest TEXT NOT NULL
);

-- A random start, so that no two logs share a digest.
INSERT INTO ends SELECT 'tail', 0, lower(hex(randomblob(16)));

INSERT INTO ends SELECT 'head', sequence, digest FROM ends;
