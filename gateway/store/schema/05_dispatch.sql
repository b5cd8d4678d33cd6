-- An account's wake command, and whose mail may start it.
CREATE TABLE wake_rules (
    account_id INTEGER PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    command TEXT NOT NULL,                  -- JSON; with a preset, the program and the owner's own options
    preset TEXT,
    directory TEXT NOT NULL,
    pool TEXT,                              -- NULL runs it on this machine
    timeout REAL,                           -- seconds; NULL follows the setting
    to_only INTEGER NOT NULL,
    least_trust TEXT NOT NULL,
    automatic TEXT NOT NULL,                -- JSON: the addresses and domains whose automatic mail wakes
    added_after INTEGER NOT NULL,           -- events up to this one are older than the rule
    stopped INTEGER NOT NULL,
    resumed_after INTEGER NOT NULL,         -- events up to this one came before the last resume
    refilled INTEGER NOT NULL               -- budgets count the wakes since this time
);

-- One start of an agent for some mail. It stays queued or running until a run succeeds or its tries are spent.
CREATE TABLE wakes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    thread_id TEXT NOT NULL,
    state TEXT NOT NULL,
    opened INTEGER NOT NULL,                -- when its first and its last mail came
    last_mail INTEGER NOT NULL,
    due INTEGER NOT NULL,
    charged INTEGER NOT NULL,               -- 0 for the owner's mail
    depth INTEGER NOT NULL,                 -- how many wakes in a row led to it, itself included
    runs INTEGER NOT NULL,
    setbacks TEXT NOT NULL                  -- JSON: how many runs ended in each way
);
CREATE INDEX wakes_by_account ON wakes (account_id, opened);
CREATE INDEX wakes_by_thread ON wakes (account_id, thread_id);
CREATE INDEX wakes_queued ON wakes (due) WHERE state = 'queued';

CREATE TABLE wake_mail (
    wake INTEGER NOT NULL REFERENCES wakes ON DELETE CASCADE,
    event INTEGER NOT NULL,
    PRIMARY KEY (wake, event)
) WITHOUT ROWID;

-- Each run of a wake, and each mail that was skipped.
CREATE TABLE wake_log (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    wake INTEGER,                           -- one of these two
    event INTEGER,
    time INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    attempt INTEGER,
    pool TEXT,
    machine TEXT,
    credential INTEGER,
    lease INTEGER,                          -- in a pool: when it is given up, unless its worker calls again
    ended INTEGER,
    exit_code INTEGER,
    output TEXT
);
CREATE INDEX wake_log_by_account ON wake_log (account_id);
CREATE INDEX wake_log_runs ON wake_log (account_id, time) WHERE attempt IS NOT NULL;
-- One worker an agent.
CREATE UNIQUE INDEX wake_log_running ON wake_log (account_id) WHERE outcome = 'running';

-- The id by which a preset resumes a thread's conversation. Only the machine that had it can.
CREATE TABLE wake_conversations (
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    thread_id TEXT NOT NULL,
    machine TEXT NOT NULL,
    conversation TEXT NOT NULL,
    PRIMARY KEY (account_id, thread_id, machine)
) WITHOUT ROWID;

-- When the owner was last told of each trouble.
CREATE TABLE wake_notices (
    account_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
    about TEXT NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (account_id, about)
) WITHOUT ROWID;

-- The key by which a pool's workers sign in.
CREATE TABLE wake_pools (
    name TEXT PRIMARY KEY,
    credential INTEGER NOT NULL REFERENCES credentials ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX wake_pools_by_credential ON wake_pools (credential);

CREATE TABLE webhooks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid TEXT NOT NULL UNIQUE,
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    event_types TEXT NOT NULL,              -- JSON, as are the next two
    accounts TEXT NOT NULL,                 -- names, or null for all
    headers TEXT NOT NULL,
    client_id TEXT UNIQUE,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    cursor INTEGER NOT NULL,                -- each event up to here was delivered, or has a row in webhook_retries
    last_success INTEGER,
    last_error TEXT NOT NULL DEFAULT '',
    given_up INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE webhook_retries (
    webhook INTEGER NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    due INTEGER NOT NULL,
    PRIMARY KEY (webhook, event)
) WITHOUT ROWID;
CREATE INDEX webhook_retries_due ON webhook_retries (webhook, due);
