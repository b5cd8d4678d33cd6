-- What the HTTP API knows of an account beyond its name. Most accounts have no row.
CREATE TABLE inboxes (
    account_id INTEGER PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    client_id TEXT UNIQUE,
    paused INTEGER NOT NULL,
    metadata TEXT NOT NULL,                 -- JSON
    updated INTEGER NOT NULL
);

CREATE TABLE api_keys (
    credential INTEGER PRIMARY KEY REFERENCES credentials ON DELETE CASCADE,
    uuid TEXT NOT NULL UNIQUE,
    -- The account's password that this key, or the key that made it, was made with. NULL for the owner's.
    root INTEGER REFERENCES credentials ON DELETE CASCADE,
    name TEXT NOT NULL,
    prefix TEXT NOT NULL,
    permissions TEXT,                       -- JSON: those granted. NULL grants all.
    updated INTEGER NOT NULL,
    used INTEGER
);
CREATE INDEX api_keys_by_root ON api_keys (root);
CREATE TRIGGER revoke_api_key AFTER DELETE ON api_keys
BEGIN
    DELETE FROM credentials WHERE id = old.credential;
END;

-- How a draft was asked for. An edit replaces the message, and copies its row.
CREATE TABLE draft_origins (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    client_id TEXT,
    forward_of TEXT
);
CREATE INDEX draft_origins_by_client_id ON draft_origins (account_id, client_id);

INSERT INTO facts VALUES ('link_key', randomblob(32));
