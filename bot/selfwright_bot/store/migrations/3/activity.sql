-- Each tool call, and each host contacted. Ids are never used again, since the bot holds some.

CREATE TABLE activity (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    outcome TEXT NOT NULL,
    agent TEXT NOT NULL,
    audience TEXT NOT NULL,
    own_space INTEGER NOT NULL,
    person TEXT NOT NULL,
    conversation INTEGER,
    message TEXT NOT NULL,
    via TEXT NOT NULL,
    server TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    arguments TEXT NOT NULL,
    error TEXT NOT NULL DEFAULT '',
    count INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX activity_by_time ON activity (at);
CREATE INDEX activity_running ON activity (id) WHERE outcome = 'running';
