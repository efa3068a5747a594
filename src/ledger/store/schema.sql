-- A record is the JSON in `body`. The other columns are copies for the indexes, which the audit
-- checks; `agents.last_seen` alone changes without an event. Times are microseconds since 1970.
CREATE TABLE agents (
    id TEXT PRIMARY KEY, worktree TEXT, body TEXT NOT NULL, last_seen INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX agents_by_worktree ON agents (worktree);

-- `number` and `closed` are the events that opened and ended the intent. While it is open, `closed`
-- is the largest integer.
CREATE TABLE intents (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, agent_id TEXT NOT NULL,
    status TEXT NOT NULL, closed INTEGER NOT NULL, request_hash TEXT NOT NULL, branch TEXT,
    lease_until INTEGER, has_dependencies INTEGER NOT NULL, body TEXT NOT NULL
);
CREATE INDEX intents_by_agent ON intents (agent_id, closed, request_hash);
CREATE INDEX intents_by_status ON intents (status);
CREATE INDEX intents_by_branch ON intents (branch, closed) WHERE branch IS NOT NULL;
CREATE INDEX intents_by_lease ON intents (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX intents_with_dependencies ON intents (number) WHERE has_dependencies;

-- Derived from the intents: where each one's scopes and claims lie.
CREATE TABLE anchors (
    closed INTEGER NOT NULL, anchor TEXT NOT NULL, intent INTEGER NOT NULL, agent_id TEXT NOT NULL,
    PRIMARY KEY (closed, anchor, intent)
) WITHOUT ROWID;
CREATE INDEX closed_anchors ON anchors (anchor, closed) WHERE closed < 9223372036854775807;

CREATE TABLE changesets (id TEXT PRIMARY KEY, status TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX changesets_by_status ON changesets (status);

CREATE TABLE resolutions (id TEXT PRIMARY KEY, status TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY, event_id TEXT NOT NULL, event_type TEXT NOT NULL,
    entity_type TEXT NOT NULL, entity_id TEXT NOT NULL, agent_id TEXT, payload TEXT NOT NULL,
    created_at TEXT NOT NULL, state_before TEXT, state_after TEXT NOT NULL,
    prev_hash TEXT NOT NULL, event_hash TEXT NOT NULL
);

-- New events chain from here and not from the last row, so a cut tail leaves a gap for good.
CREATE TABLE head (seq INTEGER NOT NULL, event_hash TEXT NOT NULL);
INSERT INTO head VALUES (0, 'GENESIS');
