"""The ceiling on `enqueue` in SQLite: a call's two rows, written by hand in the same tables."""

import time

from benchmarks.queues import rhythms
from rhythms.model.ids import random_id
from rhythms.model.signal import CALL_PREFIX

SIGNAL = f"""INSERT INTO rhythms_signals (id, deployment, intended_at, actual_at, was_catchup,
        missed_count, accounted, coalesced, depth, cause, name, payload)
    VALUES (?1, 'default', ?2, ?2, 0, 0, 0, 0, 0, 'call', '{CALL_PREFIX}note', ?3)"""
DELIVERY = """INSERT INTO rhythms_deliveries
        (signal_id, created_at, due_at, receptor_id, state, overlap)
    VALUES (?1, ?2, ?2, 1, 'waiting', 'allow')"""


class Adapter(rhythms.Adapter):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        # The engine's own connection, so that the journal and every other setting are the same.
        with self.engine._context.read() as tx:
            self.execute = tx.db.connection.execute

    def enqueue(self, number: int) -> None:
        now = time.time_ns() // 1_000
        call_id = random_id(now)
        self.execute("BEGIN IMMEDIATE")
        self.execute(SIGNAL, (call_id, now, f'{{"number":{number}}}'))
        self.execute(DELIVERY, (call_id, now))
        self.execute("COMMIT")
