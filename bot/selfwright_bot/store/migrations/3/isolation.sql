-- An isolated server has containers too. A container is adopted only if `fingerprint` still fits.
CREATE TABLE new_containers (
    agent TEXT NOT NULL REFERENCES agents,
    audience TEXT NOT NULL,
    server TEXT NOT NULL,
    slot INTEGER NOT NULL,
    boot TEXT NOT NULL,
    revision INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (agent, audience, server)
);
INSERT INTO new_containers SELECT agent, audience, '', slot, boot, revision, '' FROM containers;
DROP TABLE containers;
ALTER TABLE new_containers RENAME TO containers;
