"""The schema. Its version is the number of migrations run. A released one is never edited.

Each migration is one transaction. Its SQL may call the Python functions in `texts.SQL_FUNCTIONS`.
"""

MIGRATIONS = [
    """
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
    )
    """,
    """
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

    CREATE TABLE went_live (
        number INTEGER PRIMARY KEY,
        change INTEGER NOT NULL UNIQUE,
        keys TEXT NOT NULL,
        takes_back INTEGER NOT NULL
    );
    CREATE TEMP TABLE were_live AS SELECT
        id,
        json_extract(body, '$.live_at') AS at,
        json_extract(body, '$.reverses.of') AS undone,
        (SELECT json_group_array(json_extract(value, '$.key')) FROM (
            SELECT value FROM json_each(body, '$.edits')
            UNION ALL SELECT value FROM json_each(body, '$.applied')
        )) AS keys
        FROM changes WHERE state IN ('live', 'undone', 'rolled back') AND json_valid(body);
    CREATE INDEX were_live_by_undone ON were_live (undone);
    WITH RECURSIVE chain AS (
        SELECT id, at, keys, 0 AS takes_back FROM were_live WHERE undone IS NULL
        UNION ALL SELECT undo.id, undo.at, undo.keys, NOT takes_back
        FROM were_live AS undo JOIN chain ON undo.undone = chain.id
    ) INSERT INTO went_live (change, keys, takes_back)
        SELECT id, keys, takes_back FROM chain ORDER BY at, id;
    DROP TABLE were_live;

    CREATE TABLE sources (digest TEXT PRIMARY KEY, text TEXT NOT NULL);
    INSERT OR IGNORE INTO sources SELECT key, value FROM (
        SELECT content FROM revisions UNION ALL SELECT content FROM stocks
    ), json_each(iif(json_valid(content), sources(content), '[]'));
    ALTER TABLE revisions ADD COLUMN listing TEXT NOT NULL DEFAULT '';
    ALTER TABLE stocks ADD COLUMN listing TEXT NOT NULL DEFAULT '';
    UPDATE revisions SET listing = listing(content), content = json_remove(content, '$.files')
        WHERE json_valid(content);
    UPDATE stocks SET listing = listing(content), content = json_remove(content, '$.files')
        WHERE json_valid(content);

    ALTER TABLE memory_edits RENAME TO old_edits;
    CREATE TABLE memory_edits (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        agent TEXT NOT NULL REFERENCES agents,
        path TEXT NOT NULL,
        deleted INTEGER NOT NULL,
        author TEXT NOT NULL,
        at REAL NOT NULL,
        weight INTEGER NOT NULL,
        undo TEXT
    );
    CREATE TEMP VIEW earlier AS SELECT *, (
        SELECT content FROM old_edits WHERE agent = e.agent AND path = e.path AND id < e.id
        ORDER BY id DESC LIMIT 1
    ) AS old FROM old_edits AS e;
    INSERT INTO memory_edits
        SELECT id, agent, path, content IS NULL, author, at, 0, patch(content, old) FROM earlier;
    UPDATE memory_edits SET
        weight = total,
        undo = iif(total / 1000000 = (total - cost) / 1000000, undo, (
            SELECT whole(old) FROM earlier WHERE earlier.id = memory_edits.id
        ))
    FROM (
        SELECT id, cost, sum(cost) OVER (PARTITION BY agent, path ORDER BY id) AS total
        FROM (SELECT id, agent, path, 1000 + coalesce(length(undo), 0) AS cost FROM memory_edits)
    ) AS costs WHERE costs.id = memory_edits.id;
    DROP VIEW earlier;
    DROP TABLE old_edits;
    ALTER TABLE memory_edits ADD COLUMN audience TEXT NOT NULL DEFAULT '';
    CREATE INDEX memory_edits_by_path ON memory_edits (agent, audience, path);
    CREATE INDEX memory_edits_by_space ON memory_edits (agent, audience);

    CREATE TEMP TABLE pieces AS SELECT agent, w.path, value AS passage
        FROM memory_words AS w, json_each(passages(content)) ORDER BY w.rowid, key;
    DROP TABLE memory_words;
    CREATE VIRTUAL TABLE memory_words USING fts5 (
        path, content, agent UNINDEXED, audience UNINDEXED, tokenize = 'porter unicode61'
    );
    INSERT INTO memory_words (rowid, path, content, agent, audience)
        SELECT rowid, path, passage, agent, '' FROM pieces;
    CREATE TABLE notes (
        agent TEXT NOT NULL REFERENCES agents,
        path TEXT NOT NULL,
        passages TEXT NOT NULL,
        audience TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (agent, audience, path)
    );
    INSERT INTO notes (agent, path, passages) SELECT agent, path, json_group_array(id)
        FROM (SELECT rowid AS id, agent, path FROM pieces ORDER BY agent, path, id)
        GROUP BY agent, path;
    DROP TABLE pieces;
    CREATE TABLE note_copies (
        agent TEXT NOT NULL REFERENCES agents,
        audience TEXT NOT NULL,
        path TEXT NOT NULL,
        edit INTEGER,
        text TEXT,
        digest TEXT,
        next_edit INTEGER,
        next_digest TEXT,
        purged INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (agent, audience, path)
    );
    CREATE INDEX note_copies_purged ON note_copies (agent) WHERE purged;
    INSERT INTO note_copies (agent, audience, path, edit, digest)
        SELECT agent, '', path, max(id), '' FROM notes JOIN memory_edits USING (agent, path)
        GROUP BY agent, path;
    CREATE TABLE instruction_reviews (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        agent TEXT NOT NULL REFERENCES agents,
        author TEXT NOT NULL,
        edits TEXT NOT NULL,
        reverter TEXT NOT NULL DEFAULT '',
        at REAL NOT NULL,
        outcome TEXT NOT NULL DEFAULT ''
    );
    UPDATE chat_words SET text = spaced(text) WHERE text != spaced(text);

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
    DROP TABLE owners
    """,
]
