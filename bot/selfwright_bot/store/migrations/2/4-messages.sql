-- Urgent posts, images kept apart from transcripts, and edited messages.

ALTER TABLE posts ADD COLUMN urgent INTEGER NOT NULL DEFAULT 0;
CREATE TABLE media (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    key TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX media_by_conversation ON media (conversation, key);
CREATE INDEX media_by_key ON media (key);
CREATE TABLE accounts (platform TEXT PRIMARY KEY, account TEXT NOT NULL);
ALTER TABLE arrivals RENAME TO old_arrivals;
CREATE TABLE arrivals (
    number INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    id TEXT NOT NULL,
    edit TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',
    partial INTEGER NOT NULL DEFAULT 0,
    at REAL NOT NULL,
    message TEXT,
    UNIQUE (platform, chat, id, edit)
);
INSERT INTO arrivals (number, platform, chat, id, at, message) SELECT * FROM old_arrivals;
DROP TABLE old_arrivals;
CREATE INDEX arrivals_unhandled ON arrivals (platform, chat) WHERE message IS NOT NULL;
