-- The operator's labels only. Inferred ones are worked out afresh from the events, and are never stored.
CREATE TABLE labels (
    event_id INTEGER PRIMARY KEY REFERENCES events (id) ON DELETE CASCADE,
    mark TEXT NOT NULL,
    subject_id TEXT REFERENCES subjects (id) ON DELETE CASCADE,
    labelled_at REAL NOT NULL
);

CREATE INDEX labels_by_subject ON labels (subject_id);

-- At most one row, so that a page need not read the whole log. It names nobody.
CREATE TABLE last_analysis (body BLOB NOT NULL);
