CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    source TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject_id TEXT  -- Opaque. The name is joined at read time, so erasure removes it.
);

CREATE INDEX changes_by_time ON changes (at);

CREATE INDEX changes_by_subject ON changes (subject_id) WHERE subject_id IS NOT NULL;

-- A separate table, so that deleting a subject cascades to the details and keeps the change.
CREATE TABLE change_details (
    change_id INTEGER PRIMARY KEY REFERENCES changes (id) ON DELETE CASCADE,
    subject_id TEXT REFERENCES subjects (id) ON DELETE CASCADE,
    detail TEXT NOT NULL
);

CREATE INDEX change_details_by_subject ON change_details (subject_id) WHERE subject_id IS NOT NULL;

CREATE TABLE accounts (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL,  -- Argon2id, in PHC string format.
    totp_secret TEXT,
    totp_counter INTEGER NOT NULL DEFAULT 0,  -- The last accepted time step, which is never accepted again.
    disabled INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL
);

CREATE TABLE sessions (
    digest TEXT PRIMARY KEY,  -- SHA-256 of the session id in the cookie.
    account_id TEXT NOT NULL REFERENCES accounts (id) ON DELETE CASCADE,
    expires_at REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE api_tokens (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,  -- SHA-256 of the token.
    created_by TEXT NOT NULL,  -- The actor's name.
    disabled INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL
);

CREATE TABLE alert_rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    url TEXT NOT NULL,
    destination TEXT NOT NULL,
    kinds TEXT NOT NULL,  -- JSON array of AlertKind values.
    subject_id TEXT REFERENCES subjects (id) ON DELETE CASCADE,  -- Whose arrival to report.
    hours TEXT,  -- Weekly spans as text, or NULL for any time.
    after_event_id INTEGER NOT NULL,  -- The newest event when the rule was created.
    last_sent_at REAL,
    last_error TEXT
);

-- A sent row stays until it expires, for deduplication.
CREATE TABLE alert_queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    rule_id INTEGER NOT NULL REFERENCES alert_rules (id) ON DELETE CASCADE,
    kind TEXT NOT NULL,
    door_name TEXT NOT NULL,
    subject_id TEXT,
    occurred_at REAL NOT NULL,
    queued_at REAL NOT NULL,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    due_at REAL  -- NULL once sent.
);

CREATE INDEX alert_queue_by_occurrence ON alert_queue (rule_id, kind, door_name, occurred_at);

CREATE INDEX alert_queue_by_due_time ON alert_queue (due_at) WHERE due_at IS NOT NULL;
