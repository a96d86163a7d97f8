ALTER TABLE subjects ADD COLUMN external_id TEXT;

-- From this version on, name_key ends in a newline and external_key if there is one, which permits namesakes.
ALTER TABLE subjects ADD COLUMN external_key TEXT;

CREATE UNIQUE INDEX subjects_by_external_key ON subjects (external_key);

-- The name without case or accents. SQL cannot compute it, so opening the site fills it in.
ALTER TABLE subjects ADD COLUMN search_key TEXT;

CREATE INDEX subjects_by_search_key ON subjects (search_key, name_key);

ALTER TABLE subjects ADD COLUMN consent_withdrawn INTEGER NOT NULL DEFAULT 0;

-- A guest's validity period, in seconds since the epoch.
ALTER TABLE subjects ADD COLUMN valid_from REAL;

ALTER TABLE subjects ADD COLUMN valid_until REAL;

ALTER TABLE subjects ADD COLUMN single_use INTEGER NOT NULL DEFAULT 0;

-- Keyed digests of the identifiers that a subject no longer has. The rows outlive the subject.
CREATE TABLE retired_identifiers (
    digest BLOB NOT NULL,
    subject_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (digest, subject_id)
) WITHOUT ROWID;

CREATE INDEX retired_identifiers_by_subject ON retired_identifiers (subject_id, kind);

-- A door refuses a second use by itself. Ending the period here makes the other doors refuse it too.
CREATE TRIGGER single_use_spent AFTER INSERT ON events
WHEN new.kind = 'granted' AND EXISTS (
    SELECT 1 FROM subjects
    WHERE id = new.subject_id AND single_use AND new.filed_at >= valid_from AND new.filed_at < valid_until
) BEGIN
    UPDATE subjects SET valid_until = new.filed_at WHERE id = new.subject_id; UPDATE revision SET number = number + 1; END;
