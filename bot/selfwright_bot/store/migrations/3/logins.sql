-- The tokens are not here, but in the folder logins/ID, which no backup has.
CREATE TABLE logins (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    owner TEXT,  -- A person, or '' for the team. NULL once it has ended, until it is revoked.
    server TEXT NOT NULL,  -- As it was approved.
    issuer TEXT NOT NULL DEFAULT '',
    maker TEXT,  -- The message, without its words, of whoever has logged in.
    at REAL NOT NULL,
    works INTEGER NOT NULL DEFAULT 0,
    UNIQUE (agent, name, owner)
);

CREATE TABLE login_links (
    id TEXT PRIMARY KEY,  -- A digest of its `state`.
    login TEXT NOT NULL,
    person TEXT NOT NULL,
    cause TEXT NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL DEFAULT 'open'
);

-- The jobs that go on once the login is made.
CREATE TABLE login_waits (
    login TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    person TEXT NOT NULL,
    cause TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (login, conversation, person)
);
