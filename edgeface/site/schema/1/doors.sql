CREATE TABLE doors (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

-- How a door is reached, and what it is known to hold. Nothing here changes a bundle.
CREATE TABLE pairings (
    door_id TEXT PRIMARY KEY REFERENCES doors (id) ON DELETE CASCADE,
    address TEXT,  -- null for a door that is reached only by USB stick
    certificate TEXT NOT NULL UNIQUE,
    secret TEXT,  -- from the one-time code, until a door paired by USB stick has answered
    sent_serial INTEGER NOT NULL DEFAULT 0,
    confirmed_revision INTEGER,
    doubt TEXT,  -- a random token, while the door may hold changes that this laptop lacks
    paired_at REAL NOT NULL,
    synced_at REAL
);
