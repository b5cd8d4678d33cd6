-- Linked outside accounts.
CREATE TABLE relays (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    address TEXT NOT NULL UNIQUE,
    user TEXT NOT NULL,
    provider TEXT NOT NULL,
    imap TEXT NOT NULL,
    smtp TEXT NOT NULL,
    authorities TEXT NOT NULL,              -- PEM, or '' for the system's
    authserv_id TEXT NOT NULL,
    secret BLOB NOT NULL,                   -- encrypted under the key in relay.key
    revision INTEGER NOT NULL,              -- a running link restarts when this changes
    is_default INTEGER NOT NULL,
    created INTEGER NOT NULL,
    last_received INTEGER,
    last_sent INTEGER
);

CREATE TABLE relay_health (
    relay INTEGER NOT NULL REFERENCES relays ON DELETE CASCADE,
    side TEXT NOT NULL,                     -- inbound or outbound
    state TEXT NOT NULL,
    error TEXT NOT NULL,                    -- the last one, kept after it has passed
    cure TEXT NOT NULL,
    error_time INTEGER,
    PRIMARY KEY (relay, side)
) WITHOUT ROWID;

CREATE TABLE relay_cursors (
    relay INTEGER NOT NULL REFERENCES relays ON DELETE CASCADE,
    folder TEXT NOT NULL,                   -- inbox or junk, whatever the provider calls them
    position TEXT NOT NULL,                 -- JSON, with UIDVALIDITY and UID
    PRIMARY KEY (relay, folder)
) WITHOUT ROWID;

-- What each account has had from outside, by content. Rows outlive their messages: deleted mail must not come back.
CREATE TABLE relay_taken (
    digest BLOB NOT NULL,
    account_id INTEGER NOT NULL,
    junk_message INTEGER,                   -- set while it is known from the spam folder only
    PRIMARY KEY (digest, account_id)
) WITHOUT ROWID;

-- Messages handed to a provider in the last day, for pacing.
CREATE TABLE relay_submissions (
    relay INTEGER NOT NULL REFERENCES relays ON DELETE CASCADE,
    time INTEGER NOT NULL,
    recipients INTEGER NOT NULL
);
CREATE INDEX relay_submissions_by_time ON relay_submissions (relay, time);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,              -- the message's, by which users name the item
    message INTEGER REFERENCES messages,    -- keeps the message alive; NULL once nothing is left to send
    thread_id TEXT NOT NULL,
    subject TEXT NOT NULL,
    sender TEXT NOT NULL,
    sender_id INTEGER REFERENCES accounts ON DELETE SET NULL,
    relay INTEGER REFERENCES relays ON DELETE SET NULL,
    header_id TEXT NOT NULL,                -- the Message-ID that it leaves with
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    created INTEGER NOT NULL,
    queued INTEGER NOT NULL,                -- when it was made, or last approved
    due INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    submissions INTEGER NOT NULL,           -- how many times the provider has taken it, for some of its recipients
    doubt_since INTEGER                     -- set from just before DATA until the outcome is known
);
CREATE INDEX outbox_by_state ON outbox (state, relay, due);
CREATE INDEX outbox_by_message ON outbox (message) WHERE message IS NOT NULL;

CREATE TABLE outbox_recipients (
    item INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    address TEXT NOT NULL,
    state TEXT NOT NULL,
    reason TEXT NOT NULL,
    UNIQUE (item, address)
);

-- Each Message-ID under which an item has left: its own, then any that the provider gave it.
CREATE TABLE outbox_ids (
    header_id TEXT NOT NULL UNIQUE,
    item INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE
);
CREATE INDEX outbox_ids_by_item ON outbox_ids (item);

CREATE TABLE contacts (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT NOT NULL,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    notes TEXT NOT NULL,
    aliases TEXT NOT NULL,                  -- other names, one a line
    verified_from TEXT NOT NULL,
    added_at INTEGER NOT NULL,
    canonical TEXT NOT NULL UNIQUE
);

-- Who has written to whom from outside, for relay.outbound = "replies".
CREATE TABLE correspondents (
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    canonical TEXT NOT NULL,
    PRIMARY KEY (account_id, canonical)
) WITHOUT ROWID;

CREATE TABLE list_entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    account_id INTEGER REFERENCES accounts ON DELETE CASCADE,   -- NULL: for every account
    direction TEXT NOT NULL,                -- send, receive or reply
    kind TEXT NOT NULL,                     -- allow or block
    entry TEXT NOT NULL,                    -- an address or a domain
    reason TEXT NOT NULL,
    exclusive INTEGER NOT NULL,             -- an allow entry that shuts out whoever matches none
    created INTEGER NOT NULL,
    canonical TEXT NOT NULL
);
CREATE INDEX list_entries_by_match ON list_entries (canonical, direction);
CREATE INDEX list_entries_exclusive ON list_entries (direction, account_id) WHERE exclusive;

-- Mail let in under each allowance, by the minute in which it reached the provider.
CREATE TABLE allowances (
    key TEXT NOT NULL,
    minute INTEGER NOT NULL,
    used INTEGER NOT NULL,
    PRIMARY KEY (key, minute)
) WITHOUT ROWID;

-- When an account last had mail held back under an allowance, so that a burst gives one event.
CREATE TABLE bursts (
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    key TEXT NOT NULL,
    minute INTEGER NOT NULL,
    PRIMARY KEY (account_id, key)
) WITHOUT ROWID;

CREATE TABLE quarantine_reasons (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    account_id INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (message, account_id)
) WITHOUT ROWID;
