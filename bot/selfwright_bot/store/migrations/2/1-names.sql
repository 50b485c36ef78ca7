-- Tables in place of the keys of `facts`, and plain names.

CREATE TABLE installation (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    sandbox TEXT,
    running INTEGER NOT NULL
);
INSERT INTO installation VALUES (
    1,
    (SELECT value FROM facts WHERE name = 'sandbox'),
    EXISTS (SELECT 1 FROM facts WHERE name = 'running' AND value != '')
);
CREATE TABLE day_caps (day TEXT PRIMARY KEY, dollars REAL NOT NULL);
INSERT INTO day_caps
    SELECT substr(value, 1, 10), substr(value, 12) FROM facts WHERE name = 'cap';
CREATE TABLE time_zones (person TEXT PRIMARY KEY, zone TEXT NOT NULL);
INSERT INTO time_zones SELECT substr(name, 9), value FROM facts WHERE name GLOB 'zone of *';
CREATE TABLE server_tools (
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    tools TEXT NOT NULL,
    PRIMARY KEY (agent, server)
);
INSERT INTO server_tools
    SELECT substr(ids, 1, instr(ids, ' ') - 1), substr(ids, instr(ids, ' ') + 1), value
    FROM (SELECT substr(name, 10) AS ids, value FROM facts WHERE name GLOB 'tools of *');
DROP TABLE facts;

ALTER TABLE mail RENAME TO pending_messages;
DROP INDEX mail_by_conversation;
CREATE INDEX pending_by_conversation ON pending_messages (conversation);
ALTER TABLE knocks RENAME TO access_requests;
DROP INDEX knocks_by_person;
CREATE INDEX access_requests_by_person ON access_requests (person);
ALTER TABLE conversations RENAME COLUMN setbacks TO interruptions;
ALTER TABLE posts RENAME COLUMN draft TO unfinished;
