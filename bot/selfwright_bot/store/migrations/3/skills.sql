-- A skill's files, kept once under their digest. Revisions and changes hold only that.

CREATE TABLE skills (digest TEXT PRIMARY KEY, asked_at REAL NOT NULL);
CREATE TABLE skill_files (
    digest TEXT NOT NULL,
    path TEXT NOT NULL,
    executable INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (digest, path)
);
-- What a card shows of it: all of it, or how it differs from the one that it replaces.
CREATE TABLE skill_reviews (
    digest TEXT NOT NULL,
    replaces TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (digest, replaces)
);
