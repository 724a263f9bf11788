BEGIN TRANSACTION;
CREATE TABLE rhythms_deadlines (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    deployment TEXT NOT NULL,
    key TEXT NOT NULL,
    at BIGINT NOT NULL,
    due_at BIGINT,
    sent BIGINT,
    cancelled BIGINT NOT NULL,
    min_interval BIGINT,
    fired_at BIGINT,
    warned_at BIGINT,
    source TEXT,
    scope TEXT,
    signal TEXT NOT NULL,
    warn TEXT,
    deferred TEXT,
    payload TEXT,
    UNIQUE (deployment, key)
);
INSERT INTO "rhythms_deadlines" VALUES(1,'jobs','trial:over',1799109000000000,NULL,0,0,NULL,1799109000001000,NULL,NULL,NULL,'trial.ended',NULL,NULL,NULL);
INSERT INTO "rhythms_deadlines" VALUES(2,'jobs','trial:extended',1801917000000000,1801917000001000,NULL,0,NULL,1799109000001000,NULL,NULL,NULL,'trial.ended',NULL,NULL,'{}');
INSERT INTO "rhythms_deadlines" VALUES(4,'jobs','trial:open',1799497800000000,1799411400000000,345600000000,0,NULL,NULL,1799152200000000,NULL,NULL,'trial.ended','["trial.ending", 345600000000, 86400000000]',NULL,'{"plan":"pro"}');
CREATE TABLE rhythms_deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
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
    signal_id TEXT NOT NULL,
    state TEXT NOT NULL,
    overlap TEXT NOT NULL,
    lane TEXT,
    -- Set on a running delivery that is stuck, or has been cancelled.
    flag TEXT,
    error TEXT,
    output TEXT,
    -- The ids of a burst are in no order, so by them alone a batch would touch a page for each.
    UNIQUE (created_at, signal_id, receptor_id)
);
INSERT INTO "rhythms_deliveries" VALUES(1,1,1799082000000000,NULL,1799082000000000,1799082000000000,1,0,0,2982170933455210,NULL,'01a2e1a4be8091d45e8bbe86b06521b8','succeeded','latest','r:digest',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(2,2,1799109000000000,NULL,1799109000000000,1799109000000000,1,0,0,2982170933455210,NULL,'01a2e340bb4072c2e47bf34b328492d3','succeeded','latest','r:sweep',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(3,1,1799109000001000,NULL,1799109000001000,1799109000001000,1,0,0,2982170933455210,NULL,'01a2e340bb40eca97527e4f3f018a277','succeeded','queue','d:trial:over',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(4,1,1799109000001000,NULL,1799109000001000,1799109000001000,1,0,0,2982170933455210,NULL,'01a2e340bb402be5b783609b1d221b70','succeeded','queue','d:trial:extended',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(5,1,1799125200000000,NULL,1799125200000000,1799125200000000,1,0,0,2982170933455210,NULL,'01a2e437ec800044178976bbf5aa25c3','succeeded','latest','r:pulse',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(6,1,1799139600000000,NULL,1799139600000000,1799139600000000,1,0,0,2982170933455210,NULL,'01a2e513a6807942513545da7caac682','succeeded','latest','r:poll',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(7,2,1799152200000000,NULL,1799152200000000,1799152200000000,1,0,0,2982170933455210,NULL,'01a2e5d3e9400d7d727e9d25dbfbc2c2','succeeded','latest','r:sweep',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(8,1,1799152200000000,NULL,1799152200000000,1799152200000000,1,0,0,2982170933455210,NULL,'01a2e5d3e940f75803c1984f61752d74','succeeded','queue','d:trial:open',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(9,2,1799242200000000,NULL,1799242200000000,1799242200000000,1,0,0,2982170933455210,NULL,'01a2eafa4540b4fbcdc3d7204ec8d445','succeeded','latest','r:sweep',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(10,1,1799242200000000,NULL,1799242200000000,1799242200000000,1,0,0,2982170933455210,NULL,'01a2e9b0ae40627e4f14a2524d2126eb','succeeded','latest','r:pulse',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(11,1,1799242200000000,NULL,1799242200000000,1799242200000000,1,0,0,2982170933455210,NULL,'3b7d6343ec8d66ce6ef69964302c2195','succeeded','allow',NULL,NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(12,4,1799242200000000,1799501400000000,1799242200000000,NULL,1,0,0,2982170933455210,NULL,'3b7d6343ec8d66ce6ef69964302c2195','sleeping','allow',NULL,NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(13,3,1799242200000000,NULL,1799242200000000,1799242200000000,1,1,0,2982170933455210,NULL,'4e0e208e7f899406221e5f96f95fef47','failed','allow',NULL,NULL,'send: exited with status 1',NULL);
INSERT INTO "rhythms_deliveries" VALUES(14,2,1799281800000000,NULL,1799281800000000,1799281800000000,1,0,0,2982170933455210,NULL,'01a2ed8d7340ea4264eec9339105dcb4','succeeded','latest','r:sweep',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(15,1,1799303400000000,NULL,1799303400000000,1799303400000000,1,0,0,2982170933455210,NULL,'01a2eed70a40824bf2b8d1471520c652','succeeded','latest','r:pulse',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(16,1,1799312400000000,NULL,1799312400000000,1799312400000000,1,0,0,2982170933455210,NULL,'01a2ef605e80e1957596189da439878e','succeeded','latest','r:poll',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(17,5,1799324940000000,1799325667734375,1799324940000000,NULL,1,1,0,2982170933455210,NULL,'01a2f01fb6e07382139abfd5ade52df1','retrying','allow',NULL,NULL,'upload: exited with status 1',NULL);
INSERT INTO "rhythms_deliveries" VALUES(18,2,1799325000000000,NULL,1799325000000000,1799325000000000,1,0,0,2982170933455210,NULL,'01a2f020a1403e0b23ad422ed9a5acd3','succeeded','latest','r:sweep',NULL,NULL,NULL);
INSERT INTO "rhythms_deliveries" VALUES(19,1,1799325000000000,1799325000000000,NULL,NULL,0,0,0,NULL,NULL,'01a2f020a140d2fd8f9500fa3dcde461','waiting','allow',NULL,NULL,NULL,NULL);
CREATE TABLE rhythms_deployments (
    name TEXT NOT NULL PRIMARY KEY,
    -- Changes whenever a subscription does, so that processes may keep the routes in memory.
    routes TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    jumps TEXT NOT NULL
);
INSERT INTO "rhythms_deployments" VALUES('jobs','f8465fca4e19b441',1799325000000000,'[[1799152200000000, 1799242200000000]]');
CREATE TABLE rhythms_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    step TEXT,
    detail TEXT NOT NULL
);
INSERT INTO "rhythms_events" VALUES(1,13,1799242200000000,'step_started','charge','{}');
INSERT INTO "rhythms_events" VALUES(2,12,1799242200000000,'step_started','welcome','{}');
INSERT INTO "rhythms_events" VALUES(3,13,1799242200000000,'step_succeeded','charge','{"output": "42"}');
INSERT INTO "rhythms_events" VALUES(4,12,1799242200000000,'step_succeeded','welcome','{"output": "[redacted]/ticket-7", "variables": ["ARCHIVE_DIR"]}');
INSERT INTO "rhythms_events" VALUES(5,13,1799242200000000,'step_started','send','{}');
INSERT INTO "rhythms_events" VALUES(6,12,1799242200000000,'timer_set','wait','{"wake_at": "2027-01-09T13:30:00+00:00", "ahead": ["remind"]}');
INSERT INTO "rhythms_events" VALUES(7,13,1799242200000000,'step_failed','send','{"error": "exited with status 1"}');
INSERT INTO "rhythms_events" VALUES(8,13,1799242200000000,'step_started','alert','{}');
INSERT INTO "rhythms_events" VALUES(9,13,1799242200000000,'step_succeeded','alert','{}');
INSERT INTO "rhythms_events" VALUES(10,13,1799242200000000,'attempt_failed',NULL,'{"attempt": 1, "error": "send: exited with status 1"}');
INSERT INTO "rhythms_events" VALUES(11,17,1799324940000000,'step_started','pack','{}');
INSERT INTO "rhythms_events" VALUES(12,17,1799324940000000,'step_succeeded','pack','{}');
INSERT INTO "rhythms_events" VALUES(13,17,1799324940000000,'step_started','upload','{}');
INSERT INTO "rhythms_events" VALUES(14,17,1799324940000000,'step_failed','upload','{"wake_at": "2027-01-07T12:41:07.734375+00:00", "error": "exited with status 1"}');
INSERT INTO "rhythms_events" VALUES(15,17,1799324940000000,'attempt_failed',NULL,'{"attempt": 1, "error": "upload: exited with status 1", "due_at": "2027-01-07T12:41:07.734375+00:00"}');
CREATE TABLE rhythms_marks (
    deployment TEXT NOT NULL,
    key TEXT NOT NULL,
    at BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    PRIMARY KEY (deployment, key, at)
);
INSERT INTO "rhythms_marks" VALUES('jobs','trial:extended',1799109000000000,0);
CREATE TABLE rhythms_notes (
    deployment TEXT NOT NULL,
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (deployment, topic, key)
);
INSERT INTO "rhythms_notes" VALUES('jobs','seeding','zone data','"2026f+80358db1"');
INSERT INTO "rhythms_notes" VALUES('jobs','origins','folder','["fa8e564aff87a19f8d5d44b868510ebc570d8dbec4b2155f6e1ce6e7c2c8999e", 2]');
INSERT INTO "rhythms_notes" VALUES('jobs','origins','module:tests.store.format1.program','[null, 1]');
INSERT INTO "rhythms_notes" VALUES('jobs','pruning','began','1799242200000000');
INSERT INTO "rhythms_notes" VALUES('jobs','pruning','done','true');
INSERT INTO "rhythms_notes" VALUES('jobs','pruning','place','[-4611686018427387904, 0]');
CREATE TABLE rhythms_receptors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    deployment TEXT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    patterns TEXT NOT NULL,
    overlap TEXT,
    concurrency BIGINT,
    at_most_once BIGINT NOT NULL,
    retired_at BIGINT,
    UNIQUE (deployment, name)
);
INSERT INTO "rhythms_receptors" VALUES(1,'jobs','record','function','module:tests.store.format1.program','["pulse", "digest", "trial.*", "user.*", "poll"]',NULL,NULL,0,NULL);
INSERT INTO "rhythms_receptors" VALUES(2,'jobs','sweep','function','module:tests.store.format1.program','["sweep"]',NULL,NULL,0,NULL);
INSERT INTO "rhythms_receptors" VALUES(3,'jobs','invoice','workflow','folder','["order.paid"]',NULL,NULL,0,NULL);
INSERT INTO "rhythms_receptors" VALUES(4,'jobs','onboarding','workflow','folder','["user.signed_up"]',NULL,NULL,0,NULL);
INSERT INTO "rhythms_receptors" VALUES(5,'jobs','sync','workflow','folder','["sync.wanted"]',NULL,NULL,0,NULL);
CREATE TABLE rhythms_rhythms (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    deployment TEXT NOT NULL,
    name TEXT NOT NULL,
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
    origin TEXT,
    cue TEXT,
    reason TEXT,
    signal TEXT NOT NULL,
    schedule TEXT NOT NULL,
    policy TEXT NOT NULL,
    declared TEXT NOT NULL,
    override TEXT,
    payload TEXT NOT NULL,
    UNIQUE (deployment, name)
);
INSERT INTO "rhythms_rhythms" VALUES(1,'jobs','sweep','active',1799368200000000,1799368200000000,1799325000000000,1799325000000000,NULL,0,NULL,1799065800000000,1799065800000000,'module:tests.store.format1.program',NULL,NULL,'sweep','{"kind":"every","timezone":"Europe/Berlin","interval":"12h","anchor":"2027-01-05T00:30:00+00:00"}','{"catchup":"fire_once"}','{"kind":"every","timezone":"Europe/Berlin","interval":"12h","anchor":null}',NULL,'{}');
INSERT INTO "rhythms_rhythms" VALUES(2,'jobs','digest','paused',NULL,NULL,1799082000000000,1799082000000000,NULL,0,NULL,1799065800000000,1799152200000000,'folder',NULL,NULL,'digest','{"kind":"cron","timezone":"Europe/Berlin","expression":"0 18 * * *","seconds":false}','{"catchup":"fire_once"}','{"kind":"cron","timezone":"Europe/Berlin","expression":"0 18 * * *","seconds":false}',NULL,'{}');
INSERT INTO "rhythms_rhythms" VALUES(3,'jobs','pulse','active',1799389800000000,1799389800000000,1799303400000000,1799303400000000,NULL,0,NULL,1799065800000000,1799152200000000,'folder',NULL,NULL,'pulse','{"kind":"period","timezone":"Europe/Berlin","period":"daily","phase":"07:30"}','{"catchup":"fire_once"}','{"kind":"period","timezone":"Europe/Berlin","period":"daily","phase":"06:00"}','{"kind":"period","timezone":"Europe/Berlin","period":"daily","phase":"07:30"}','{"city":"Köln"}');
INSERT INTO "rhythms_rhythms" VALUES(4,'jobs','poll','active',1799398800000000,1799398800000000,1799312400000000,1799312400000000,NULL,0,NULL,1799065800000000,1799065800000000,NULL,NULL,NULL,'poll','{"kind":"cron","timezone":"UTC","expression":"0 9 * * *","seconds":false}','{"catchup":"skip"}','{"kind":"cron","timezone":"UTC","expression":"0 9 * * *","seconds":false}',NULL,'{}');
CREATE TABLE rhythms_schema (version BIGINT NOT NULL);
INSERT INTO "rhythms_schema" VALUES(1);
CREATE TABLE rhythms_signals (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    deployment TEXT NOT NULL,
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
    name TEXT,
    rhythm TEXT,
    key TEXT,
    note TEXT,
    schedule TEXT,
    payload TEXT NOT NULL
);
INSERT INTO "rhythms_signals" VALUES(1,'01a2e1a4be8091d45e8bbe86b06521b8','jobs',1799082000000000,1799082000000000,2,0,0,NULL,0,0,0,'tick','digest','digest',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(2,'01a2e340bb4072c2e47bf34b328492d3','jobs',1799109000000000,1799109000000000,1,0,0,NULL,0,0,0,'tick','sweep','sweep',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(3,'01a2e340bb40eca97527e4f3f018a277','jobs',1799109000000000,1799109000001000,NULL,0,0,NULL,0,0,0,'deadline','trial.ended',NULL,'trial:over',NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(4,'01a2e340bb402be5b783609b1d221b70','jobs',1799109000000000,1799109000001000,NULL,0,0,NULL,0,0,0,'deadline','trial.ended',NULL,'trial:extended',NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(5,'01a2e437ec800044178976bbf5aa25c3','jobs',1799125200000000,1799125200000000,3,0,0,NULL,0,0,0,'tick','pulse','pulse',NULL,NULL,NULL,'{"city":"Köln"}');
INSERT INTO "rhythms_signals" VALUES(6,'01a2e513a6807942513545da7caac682','jobs',1799139600000000,1799139600000000,4,0,0,NULL,0,0,0,'tick','poll','poll',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(7,'01a2e5d3e9400d7d727e9d25dbfbc2c2','jobs',1799152200000000,1799152200000000,1,0,0,NULL,0,0,0,'tick','sweep','sweep',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(8,'01a2e5d3e940f75803c1984f61752d74','jobs',1799152200000000,1799152200000000,NULL,0,0,NULL,0,0,0,'deadline','trial.ending',NULL,'trial:open',NULL,NULL,'{"plan": "pro", "deadline_at": "2027-01-09T12:30:00+00:00", "seconds_before": 345600.0}');
INSERT INTO "rhythms_signals" VALUES(9,'01a2eafa4540b4fbcdc3d7204ec8d445','jobs',1799238600000000,1799242200000000,1,1,1,1799195400000000,0,0,0,'tick','sweep','sweep',NULL,NULL,'{"kind":"every","timezone":"Europe/Berlin","interval":"12h","anchor":"2027-01-05T00:30:00+00:00"}','{}');
INSERT INTO "rhythms_signals" VALUES(10,'01a2e9b0ae40627e4f14a2524d2126eb','jobs',1799217000000000,1799242200000000,3,1,0,NULL,0,0,0,'tick','pulse','pulse',NULL,NULL,NULL,'{"city":"Köln"}');
INSERT INTO "rhythms_signals" VALUES(11,'01a2eb3133c023cef6226384f3d7221b','jobs',1799226000000000,1799242200000000,4,0,1,1799226000000000,0,0,0,'missed',NULL,'poll',NULL,NULL,'{"kind":"cron","timezone":"UTC","expression":"0 9 * * *","seconds":false}','{}');
INSERT INTO "rhythms_signals" VALUES(12,'3b7d6343ec8d66ce6ef69964302c2195','jobs',1799242200000000,1799242200000000,NULL,0,0,NULL,0,0,0,'emit','user.signed_up',NULL,'user-7',NULL,NULL,'{"id":7}');
INSERT INTO "rhythms_signals" VALUES(13,'4e0e208e7f899406221e5f96f95fef47','jobs',1799242200000000,1799242200000000,NULL,0,0,NULL,0,0,0,'emit','order.paid',NULL,'order-1',NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(14,'01a2ed8d7340ea4264eec9339105dcb4','jobs',1799281800000000,1799281800000000,1,0,0,NULL,0,0,0,'tick','sweep','sweep',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(15,'01a2eed70a40824bf2b8d1471520c652','jobs',1799303400000000,1799303400000000,3,0,0,NULL,0,0,0,'tick','pulse','pulse',NULL,NULL,NULL,'{"city":"Köln"}');
INSERT INTO "rhythms_signals" VALUES(16,'01a2ef605e80e1957596189da439878e','jobs',1799312400000000,1799312400000000,4,0,0,NULL,0,0,0,'tick','poll','poll',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(17,'01a2f01fb6e07382139abfd5ade52df1','jobs',1799324940000000,1799324940000000,NULL,0,0,NULL,0,0,0,'emit','sync.wanted',NULL,NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(18,'01a2f020a1403e0b23ad422ed9a5acd3','jobs',1799325000000000,1799325000000000,1,0,0,NULL,0,0,0,'tick','sweep','sweep',NULL,NULL,NULL,'{}');
INSERT INTO "rhythms_signals" VALUES(19,'01a2f020a140d2fd8f9500fa3dcde461','jobs',1799325000000000,1799325000000000,NULL,0,0,NULL,0,0,0,'emit','user.left',NULL,NULL,NULL,NULL,'{"id":3}');
CREATE TABLE rhythms_streaks (
    receptor_id BIGINT NOT NULL,
    rhythm TEXT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (receptor_id, rhythm)
);
INSERT INTO "rhythms_streaks" VALUES(3,'',1);
CREATE TABLE rhythms_workers (
    id BIGINT NOT NULL PRIMARY KEY,
    deployment TEXT NOT NULL,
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
INSERT INTO "rhythms_workers" VALUES(2982170933455210,'jobs','web-1','web-1',19997,1799242200000000,1799325000000000,1799325000000000,1,'["folder", "module:tests.store.format1.program"]','["invoice", "onboarding", "record", "sweep", "sync"]','[]');
INSERT INTO "rhythms_workers" VALUES(128458527799735,'jobs','web-1','web-1',19997,1799065800000000,1799152200000000,1799152200000000,1,'["folder", "module:tests.store.format1.program"]','["invoice", "onboarding", "record", "sweep", "sync"]','[]');
CREATE INDEX rhythms_rhythms_due ON rhythms_rhythms (deployment, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX rhythms_rhythms_check ON rhythms_rhythms (deployment, check_at)
    WHERE check_at IS NOT NULL;
CREATE INDEX rhythms_rhythms_origin ON rhythms_rhythms (deployment, origin, name)
    WHERE origin IS NOT NULL;
CREATE INDEX rhythms_rhythms_cue ON rhythms_rhythms (deployment, cue) WHERE cue IS NOT NULL;
CREATE INDEX rhythms_rhythms_inactive ON rhythms_rhythms (deployment, state, name)
    WHERE state <> 'active';
CREATE INDEX rhythms_deadlines_due ON rhythms_deadlines (deployment, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX rhythms_deadlines_scope ON rhythms_deadlines (deployment, scope)
    WHERE scope IS NOT NULL;
CREATE INDEX rhythms_signals_by_time ON rhythms_signals (deployment, actual_at, sequence, name);
CREATE INDEX rhythms_signals_by_rhythm ON rhythms_signals (rhythm_id, intended_at)
    WHERE rhythm_id IS NOT NULL;
CREATE INDEX rhythms_signals_unusual ON rhythms_signals (rhythm_id, intended_at)
    WHERE rhythm_id IS NOT NULL AND (was_catchup = 1 OR name IS NULL);
CREATE INDEX rhythms_deliveries_due ON rhythms_deliveries (receptor_id, due_at, id)
    WHERE due_at IS NOT NULL;
CREATE INDEX rhythms_deliveries_by_lane ON rhythms_deliveries (lane, receptor_id, state, id)
    WHERE ended_at IS NULL AND lane IS NOT NULL;
CREATE INDEX rhythms_deliveries_by_state ON rhythms_deliveries (state, id)
    WHERE state || '' NOT IN ('waiting', 'succeeded');
CREATE INDEX rhythms_deliveries_by_receptor ON rhythms_deliveries (receptor_id, id, ended_at, state)
    WHERE ended_at IS NOT NULL;
CREATE INDEX rhythms_events_by_delivery ON rhythms_events (delivery_id, id);
CREATE INDEX rhythms_workers_by_time ON rhythms_workers (deployment, ended, seen_at);
CREATE VIEW rhythm_instances AS
SELECT id, deployment AS deployment_id, name AS template_name,
    coalesce(json_extract(schedule, '$.period'), json_extract(schedule, '$.kind')) AS period, json_extract(schedule, '$.phase') AS phase,
    json_extract(schedule, '$.timezone') AS timezone, signal AS signal_name, payload AS signal_payload,
    json_extract(policy, '$.catchup') AS catchup_policy, json_extract(policy, '$.entrainment') AS entrainment, state,
    strftime('%Y-%m-%dT%H:%M:%fZ', last_fired_at / 1e6, 'unixepoch') AS last_fired_at, strftime('%Y-%m-%dT%H:%M:%fZ', fires_at / 1e6, 'unixepoch') AS next_fire_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1e6, 'unixepoch') AS created_at, strftime('%Y-%m-%dT%H:%M:%fZ', updated_at / 1e6, 'unixepoch') AS updated_at, schedule
FROM (
    SELECT *, CASE WHEN state = 'active' THEN due_at ELSE next_tick END AS fires_at
    FROM rhythms_rhythms
) AS rhythms;
CREATE VIEW rhythm_fires AS
SELECT sequence AS id, rhythm_id, strftime('%Y-%m-%dT%H:%M:%fZ', intended_at / 1e6, 'unixepoch') AS intended_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', actual_at / 1e6, 'unixepoch') AS actual_at, CASE WHEN name IS NOT NULL THEN id END AS signal_id,
    was_catchup = 1 AS was_catchup, missed_count - accounted AS missed_count, cause
FROM rhythms_signals
WHERE rhythm_id IS NOT NULL AND cause <> 'shift';
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rhythms_receptors',5);
INSERT INTO "sqlite_sequence" VALUES('rhythms_rhythms',4);
INSERT INTO "sqlite_sequence" VALUES('rhythms_deadlines',5);
INSERT INTO "sqlite_sequence" VALUES('rhythms_deliveries',19);
INSERT INTO "sqlite_sequence" VALUES('rhythms_events',15);
COMMIT;
