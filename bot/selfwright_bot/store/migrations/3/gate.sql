CREATE TABLE waiting_calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    card TEXT NOT NULL UNIQUE,
    conversation INTEGER NOT NULL REFERENCES conversations,
    person TEXT NOT NULL,
    cause TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    called TEXT NOT NULL,
    digest TEXT NOT NULL,
    arguments TEXT NOT NULL,
    rule TEXT NOT NULL,
    expires_at REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    decider TEXT NOT NULL DEFAULT '',
    decision TEXT NOT NULL DEFAULT ''
);
CREATE INDEX waiting_calls_of ON waiting_calls (conversation);

-- "Allow in this conversation". `schedule` is 0 for the person's own turns.
CREATE TABLE allowances (
    conversation INTEGER NOT NULL REFERENCES conversations,
    person TEXT NOT NULL,
    schedule INTEGER NOT NULL,
    digest TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (conversation, person, schedule, digest)
);

-- `card` is set while the admins have yet to answer it.
CREATE TABLE seen_tools (
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    digest TEXT NOT NULL,
    card TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (agent, server, digest)
);

-- What a server has listed to one person's login, which could hold something private.
CREATE TABLE personal_tools (login TEXT PRIMARY KEY, tools TEXT NOT NULL);
