-- By name, since a subscription outlives its folder (RFC 3501 §6.3.6). A folder with no row has its default.
CREATE TABLE subscriptions (
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    name TEXT NOT NULL,
    subscribed INTEGER NOT NULL,
    PRIMARY KEY (account_id, name)
) WITHOUT ROWID;

-- So that neither SELECT nor EXPUNGE reads a whole mailbox. New mail is in neither.
CREATE INDEX entries_with_keywords ON entries (mailbox_id, keywords) WHERE keywords != '';
CREATE INDEX entries_deleted ON entries (mailbox_id, uid) WHERE flags & 8;
