-- Instants are microseconds since the epoch, and flags are 0 or 1, on both databases.

CREATE TABLE rhythms_deployments (
    name @name NOT NULL PRIMARY KEY,
    -- Changes whenever a subscription does, so that processes may keep the routes in memory.
    routes TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    jumps TEXT NOT NULL
);

CREATE TABLE rhythms_notes (
    deployment @name NOT NULL,
    topic @name NOT NULL,
    key @name NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (deployment, topic, key)
);

CREATE TABLE rhythms_rhythms (
    id @id,
    deployment @name NOT NULL,
    name @name NOT NULL,
    state TEXT NOT NULL,
    next_tick BIGINT,
    due_at BIGINT,
    last_tick BIGINT,
    last_fired_at BIGINT,
    check_at BIGINT,
    shift BIGINT NOT NULL,
    cued_at BIGINT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    origin @name,
    cue @name,
    reason TEXT,
    signal TEXT NOT NULL,
    schedule TEXT NOT NULL,
    policy TEXT NOT NULL,
    declared TEXT NOT NULL,
    override TEXT,
    payload TEXT NOT NULL,
    UNIQUE (deployment, name)
);

CREATE INDEX rhythms_rhythms_due ON rhythms_rhythms (deployment, due_at) WHERE due_at IS NOT NULL;

CREATE INDEX rhythms_rhythms_check ON rhythms_rhythms (deployment, check_at)
    WHERE check_at IS NOT NULL;

CREATE INDEX rhythms_rhythms_origin ON rhythms_rhythms (deployment, origin, name)
    WHERE origin IS NOT NULL;

CREATE INDEX rhythms_rhythms_cue ON rhythms_rhythms (deployment, cue) WHERE cue IS NOT NULL;

CREATE INDEX rhythms_rhythms_inactive ON rhythms_rhythms (deployment, state, name)
    WHERE state <> 'active';

CREATE TABLE rhythms_deadlines (
    id @id,
    deployment @name NOT NULL,
    key @name NOT NULL,
    at BIGINT NOT NULL,
    due_at BIGINT,
    sent BIGINT,
    cancelled BIGINT NOT NULL,
    min_interval BIGINT,
    fired_at BIGINT,
    warned_at BIGINT,
    source @name,
    scope @name,
    signal TEXT NOT NULL,
    warn TEXT,
    deferred TEXT,
    payload TEXT,
    UNIQUE (deployment, key)
);

CREATE INDEX rhythms_deadlines_due ON rhythms_deadlines (deployment, due_at)
    WHERE due_at IS NOT NULL;

CREATE INDEX rhythms_deadlines_scope ON rhythms_deadlines (deployment, scope)
    WHERE scope IS NOT NULL;

-- What was sent for the instants that a deadline's key has had before. It is never pruned.
CREATE TABLE rhythms_marks (
    deployment @name NOT NULL,
    key @name NOT NULL,
    at BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    PRIMARY KEY (deployment, key, at)
);

-- A signal is also the record of its fire. A row with no name is a run of misses, or a shift.
CREATE TABLE rhythms_signals (
    sequence @sequence,
    id @name NOT NULL UNIQUE,
    deployment @name NOT NULL,
    intended_at BIGINT NOT NULL,
    actual_at BIGINT NOT NULL,
    rhythm_id BIGINT,
    was_catchup BIGINT NOT NULL,
    missed_count BIGINT NOT NULL,
    missed_from BIGINT,
    accounted BIGINT NOT NULL,
    coalesced BIGINT NOT NULL,
    depth BIGINT NOT NULL,
    cause TEXT NOT NULL,
    name @name,
    rhythm TEXT,
    key TEXT,
    note TEXT,
    schedule TEXT,
    payload TEXT NOT NULL
);

-- With the name in it, a search by name reads no row that it passes over.
CREATE INDEX rhythms_signals_by_time ON rhythms_signals (deployment, actual_at, sequence, name);

CREATE INDEX rhythms_signals_by_rhythm ON rhythms_signals (rhythm_id, intended_at)
    WHERE rhythm_id IS NOT NULL;

-- Few fires are late or missed, so this finds them in a long history at no cost to the rest.
CREATE INDEX rhythms_signals_unusual ON rhythms_signals (rhythm_id, intended_at)
    WHERE rhythm_id IS NOT NULL AND (was_catchup = 1 OR name IS NULL);

CREATE TABLE rhythms_receptors (
    id @id,
    deployment @name NOT NULL,
    name @name NOT NULL,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    patterns TEXT NOT NULL,
    overlap TEXT,
    concurrency BIGINT,
    at_most_once BIGINT NOT NULL,
    retired_at BIGINT,
    UNIQUE (deployment, name)
);

CREATE TABLE rhythms_deliveries (
    id @id,
    receptor_id BIGINT NOT NULL,
    -- Its signal's actual_at.
    created_at BIGINT NOT NULL,
    -- Set exactly while it can be claimed.
    due_at BIGINT,
    started_at BIGINT,
    -- Set exactly when it is no longer open.
    ended_at BIGINT,
    attempts BIGINT NOT NULL DEFAULT 0,
    failures BIGINT NOT NULL DEFAULT 0,
    crashes BIGINT NOT NULL DEFAULT 0,
    worker_id BIGINT,
    lease BIGINT,
    signal_id @name NOT NULL,
    state @name NOT NULL,
    overlap TEXT NOT NULL,
    lane @name,
    -- Set on a running delivery that is stuck, or has been cancelled.
    flag TEXT,
    error TEXT,
    output TEXT,
    -- The ids of a burst are in no order, so by them alone a batch would touch a page for each.
    UNIQUE (created_at, signal_id, receptor_id)
);

CREATE INDEX rhythms_deliveries_due ON rhythms_deliveries (receptor_id, due_at, id)
    WHERE due_at IS NOT NULL;

CREATE INDEX rhythms_deliveries_by_lane ON rhythms_deliveries (lane, receptor_id, state, id)
    WHERE ended_at IS NULL AND lane IS NOT NULL;

-- No planner can infer this condition, so none takes this index for a lookup in one lane.
CREATE INDEX rhythms_deliveries_by_state ON rhythms_deliveries (state, id)
    WHERE state || '' NOT IN ('waiting', 'succeeded');

CREATE INDEX rhythms_deliveries_by_receptor ON rhythms_deliveries (receptor_id, id, ended_at, state)
    WHERE ended_at IS NOT NULL;

CREATE TABLE rhythms_events (
    id @id,
    delivery_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    step TEXT,
    detail TEXT NOT NULL
);

CREATE INDEX rhythms_events_by_delivery ON rhythms_events (delivery_id, id);

-- A row stands while a receptor keeps failing for one rhythm, or for other signals if it is empty.
CREATE TABLE rhythms_streaks (
    receptor_id BIGINT NOT NULL,
    rhythm @name NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (receptor_id, rhythm)
);

-- A row is one span in which an engine was up. It is live until it has ended.
CREATE TABLE rhythms_workers (
    id BIGINT NOT NULL PRIMARY KEY,
    deployment @name NOT NULL,
    host TEXT NOT NULL,
    machine TEXT NOT NULL,
    process BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    ticked_at BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    origins TEXT NOT NULL,
    receptors TEXT NOT NULL,
    problems TEXT NOT NULL
);

CREATE INDEX rhythms_workers_by_time ON rhythms_workers (deployment, ended, seen_at);

CREATE VIEW rhythm_instances AS
SELECT id, deployment AS deployment_id, name AS template_name,
    coalesce(@period(schedule), @kind(schedule)) AS period, @phase(schedule) AS phase,
    @timezone(schedule) AS timezone, signal AS signal_name, payload AS signal_payload,
    @catchup(policy) AS catchup_policy, @entrainment(policy) AS entrainment, state,
    @timestamp(last_fired_at) AS last_fired_at, @timestamp(fires_at) AS next_fire_at,
    @timestamp(created_at) AS created_at, @timestamp(updated_at) AS updated_at, schedule
FROM (
    SELECT *, CASE WHEN state = 'active' THEN due_at ELSE next_tick END AS fires_at
    FROM rhythms_rhythms
) AS rhythms;

CREATE VIEW rhythm_fires AS
SELECT sequence AS id, rhythm_id, @timestamp(intended_at) AS intended_at,
    @timestamp(actual_at) AS actual_at, CASE WHEN name IS NOT NULL THEN id END AS signal_id,
    was_catchup = 1 AS was_catchup, missed_count - accounted AS missed_count, cause
FROM rhythms_signals
WHERE rhythm_id IS NOT NULL AND cause <> 'shift';
