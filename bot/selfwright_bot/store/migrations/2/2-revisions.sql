-- Changes are ordered by number, and revisions share their source.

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
