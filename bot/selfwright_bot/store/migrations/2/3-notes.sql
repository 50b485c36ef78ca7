-- History holds patches, and a note belongs to the team or to one space.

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
