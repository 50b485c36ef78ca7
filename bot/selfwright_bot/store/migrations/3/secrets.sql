-- Who waits for secrets to be set. Those who wait for the same share a card, and its time.
CREATE TABLE secret_requests (
    id INTEGER PRIMARY KEY,
    card TEXT NOT NULL,
    at REAL NOT NULL,
    agent TEXT NOT NULL,
    uses TEXT NOT NULL,
    conversation INTEGER NOT NULL REFERENCES conversations,
    person TEXT NOT NULL,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    UNIQUE (card, conversation, person)
);
