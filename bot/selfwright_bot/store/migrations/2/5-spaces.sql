-- Spaces, and what belongs to each person.

CREATE TABLE containers (
    agent TEXT NOT NULL REFERENCES agents,
    audience TEXT NOT NULL,
    slot INTEGER NOT NULL,
    boot TEXT NOT NULL,
    revision INTEGER NOT NULL,
    PRIMARY KEY (agent, audience)
);
INSERT INTO containers
    SELECT id, '', 1, boot, CAST(boot AS INTEGER) FROM agents WHERE boot IS NOT NULL;
ALTER TABLE agents DROP COLUMN boot;
ALTER TABLE agents ADD COLUMN audience TEXT NOT NULL DEFAULT '';
CREATE TABLE background_commands (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations,
    person TEXT NOT NULL,
    cause TEXT NOT NULL,
    command TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE TABLE forgettings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    subject TEXT NOT NULL,
    conversation INTEGER REFERENCES conversations,
    tell INTEGER REFERENCES conversations,
    deleted INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE said (
    words INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    entry INTEGER NOT NULL,
    person TEXT NOT NULL,
    message TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX said_by_conversation ON said (conversation);
CREATE INDEX said_by_person ON said (person);
CREATE INDEX said_by_message ON said (message);
-- The first release kept no times, so its entries count from now.
ALTER TABLE transcript ADD COLUMN at REAL NOT NULL DEFAULT 0;
UPDATE transcript SET at = strftime('%s');
CREATE TABLE runner_tools (listing TEXT PRIMARY KEY, tools TEXT NOT NULL);

CREATE TABLE names (person TEXT PRIMARY KEY, name TEXT NOT NULL);
INSERT INTO names SELECT person, substr(name, 1, length(name) - length(person) - 3)
    FROM (SELECT person, name, max(day) FROM spending GROUP BY person);
CREATE TABLE person_caps (
    day TEXT NOT NULL,
    person TEXT NOT NULL,
    dollars REAL NOT NULL,
    PRIMARY KEY (day, person)
);
ALTER TABLE agents ADD COLUMN creator TEXT NOT NULL DEFAULT '';
CREATE TABLE retirements (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL REFERENCES agents,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    at REAL NOT NULL
);
ALTER TABLE assignments RENAME TO old_assignments;
CREATE TABLE assignments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    builder TEXT NOT NULL REFERENCES agents,
    stage TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO assignments (builder, stage, body) SELECT * FROM old_assignments;
DROP TABLE old_assignments;

ALTER TABLE conversations ADD COLUMN audience TEXT;
ALTER TABLE conversations ADD COLUMN own_space INTEGER NOT NULL DEFAULT 0;
CREATE INDEX conversations_by_audience ON conversations (audience);
UPDATE conversations
    SET audience = iif(platform = 'telegram' AND private, 'telegram:' || chat, '')
    WHERE platform != 'slack';
-- A Slack DM's id is not its person's. That is in the heading of each message to the model.
CREATE TEMP TABLE owners AS
    SELECT chat, max(author_of(content)) AS person
    FROM conversations JOIN transcript ON conversation = conversations.id
    WHERE platform = 'slack' AND private AND role = 'user' GROUP BY chat;
UPDATE conversations SET audience = coalesce(
    (SELECT person FROM owners WHERE owners.chat = conversations.chat), 'slack:' || chat
) WHERE platform = 'slack' AND private;
DROP TABLE owners;
