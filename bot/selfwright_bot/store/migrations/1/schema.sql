CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE revisions (id INTEGER PRIMARY KEY, content TEXT NOT NULL, image TEXT);
CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    parent TEXT REFERENCES agents,
    retired INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL REFERENCES revisions,
    generation INTEGER NOT NULL DEFAULT 0,
    boot TEXT
);
CREATE TABLE stocks (digest TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE bindings (audience TEXT PRIMARY KEY, agent TEXT NOT NULL REFERENCES agents);
CREATE TABLE assignments (
    builder TEXT PRIMARY KEY REFERENCES agents,
    stage TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents,
    state TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX changes_by_state ON changes (state);

CREATE TABLE arrivals (
    number INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    id TEXT NOT NULL,
    at REAL NOT NULL,
    message TEXT,
    UNIQUE (platform, chat, id)
);
CREATE INDEX arrivals_unhandled ON arrivals (platform, chat) WHERE message IS NOT NULL;

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents,
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    private INTEGER NOT NULL,
    origin INTEGER REFERENCES conversations,
    root TEXT NOT NULL DEFAULT '',
    cause TEXT,
    setbacks INTEGER NOT NULL DEFAULT 0,
    prompt TEXT NOT NULL DEFAULT ''
);
CREATE INDEX conversations_by_place ON conversations (platform, chat, thread);
CREATE INDEX conversations_in_a_turn ON conversations (id) WHERE cause IS NOT NULL;
CREATE INDEX conversations_by_origin ON conversations (origin) WHERE origin IS NOT NULL;
CREATE TABLE chains (cause TEXT PRIMARY KEY, length INTEGER NOT NULL, at REAL NOT NULL);
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations,
    due REAL,
    body TEXT NOT NULL
);
CREATE INDEX schedules_by_time ON schedules (due);
CREATE TABLE mail (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    cause TEXT NOT NULL,
    note TEXT NOT NULL,
    wakes INTEGER NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX mail_by_conversation ON mail (conversation);
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations,
    role TEXT NOT NULL,
    size INTEGER NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX transcript_by_conversation ON transcript (conversation, id, size);

CREATE TABLE posts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    under TEXT NOT NULL,
    body TEXT,
    draft INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 1,
    delivered INTEGER NOT NULL DEFAULT 0,
    shown TEXT NOT NULL DEFAULT '[]',
    touched REAL NOT NULL,
    UNIQUE (key, platform, chat, thread)
);
CREATE INDEX posts_due ON posts (platform, chat) WHERE version > delivered;
CREATE INDEX posts_cards ON posts (platform, chat) WHERE json_extract(body, '$.kind') = 'card';
CREATE INDEX posts_open ON posts (platform, chat) WHERE json_extract(body, '$.open');
CREATE TABLE moved_chats (
    platform TEXT NOT NULL,
    old TEXT NOT NULL,
    new TEXT NOT NULL,
    PRIMARY KEY (platform, old)
);

CREATE TABLE spending (
    day TEXT NOT NULL,
    agent TEXT NOT NULL REFERENCES agents,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    tokens_in INTEGER NOT NULL,
    tokens_out INTEGER NOT NULL,
    dollars REAL NOT NULL,
    PRIMARY KEY (day, agent, person)
);
CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    at TEXT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    content TEXT NOT NULL,
    previous TEXT NOT NULL,
    hash TEXT NOT NULL
);

CREATE TABLE roles (id TEXT PRIMARY KEY, role TEXT NOT NULL);
CREATE TABLE knocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL,
    message TEXT NOT NULL,
    at REAL NOT NULL,
    outcome TEXT NOT NULL DEFAULT ''
);
CREATE INDEX knocks_by_person ON knocks (person);

CREATE TABLE memory_edits (
    id INTEGER PRIMARY KEY,
    agent TEXT NOT NULL REFERENCES agents,
    path TEXT NOT NULL,
    content TEXT,
    author TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX memory_edits_by_path ON memory_edits (agent, path);
CREATE VIRTUAL TABLE memory_words USING fts5 (
    path, content, agent UNINDEXED, tokenize = 'porter unicode61'
);
CREATE VIRTUAL TABLE chat_words USING fts5 (
    text, author UNINDEXED, conversation UNINDEXED, at UNINDEXED, tokenize = 'porter unicode61'
);
