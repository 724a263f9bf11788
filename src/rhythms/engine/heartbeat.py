"""Leases: a process says that it is alive, and recovers the work of those that are not."""

import json
import os
import secrets
import socket
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rhythms.model.clock import SECOND
from rhythms.model.machine import this_machine
from rhythms.ops.rescue import rescue
from rhythms.ops.workers import is_gone
from rhythms.schedule import Micros
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction
from rhythms.store.workers import LEASE, WorkerRow

RENEW_EVERY = 4 * SECOND
REAP_EVERY = SECOND
# Whatever kept this process from renewing (a suspend, the database) may have kept the others too.
LATE = 7 * SECOND
WARY_SECONDS = 6.0


class WorkerReport(NamedTuple):
    """What a worker tells the others about itself. See `WorkerRow`."""

    ticked_at: Micros
    origins: Iterable[str]
    receptors: Iterable[str]
    problems: Iterable[str]
    versions: Mapping[str, str]
    definitions: Mapping[str, str]
    stopping: bool


class Heartbeat:
    """This process's row in the table of workers."""

    def __init__(self, store: Store, report: Callable[[], WorkerReport]) -> None:
        self.id = new_token()
        self._store = store
        self._report = report
        self._row: WorkerRow | None = None
        self._reaped_at: Micros | None = None
        self._wary_until = 0.0

    def keep(self, *, awake: bool = False, wary: bool = True) -> bool:
        """Renew the lease and then reap, as often as each is due, and say if work was recovered.

        If the process has been `awake`, the time since it last renewed was no outage.
        """
        clock = self._store.clock
        if self._row is None or abs(clock.micros() - self._row.seen_at) >= RENEW_EVERY:
            self.renew(awake=awake)
        now = clock.micros()
        if self._reaped_at is not None and abs(now - self._reaped_at) < REAP_EVERY:
            return False
        self._reaped_at = now
        return self._reap(wary=wary)

    def renew(self, *, awake: bool = False, ended: bool = False) -> None:
        """Write the row as it stands now."""
        report, last = self._report(), self._row
        with self._store.write() as tx:
            lapsed = last is None or (not awake and abs(tx.now - last.seen_at) > LEASE)
            if lapsed and last is not None:
                tx.workers.save(last._replace(id=new_token(), ended=1))
            row = self._row_of(report, tx.now if lapsed or last is None else last.started_at, tx)
            tx.workers.save(row._replace(ended=int(ended)))
        self._row = row
        if last is None or abs(row.seen_at - last.seen_at) > LATE:
            self._wary_until = self._store.clock.elapsed() + WARY_SECONDS

    def announce(self, tx: Transaction, report: WorkerReport) -> None:
        """Write the row in a seeding's transaction, so that nobody sees one without the other."""
        tx.workers.save(self._row_of(report, self._row.started_at if self._row else tx.now, tx))

    def _row_of(self, report: WorkerReport, started_at: Micros, tx: Transaction) -> WorkerRow:
        return WorkerRow(
            id=self.id,
            host=socket.gethostname(),
            machine=this_machine(),
            process=os.getpid(),
            started_at=started_at,
            seen_at=tx.now,
            ticked_at=report.ticked_at,
            ended=0,
            origins=json.dumps(sorted(report.origins)),
            receptors=json.dumps(sorted(report.receptors)),
            problems=json.dumps(sorted(report.problems)),
            versions=json.dumps(report.versions),
            definitions=json.dumps(report.definitions),
            stopping=int(report.stopping),
        )

    def _reap(self, *, wary: bool) -> bool:
        with self._store.read() as tx:
            punctual = self._row is not None and abs(tx.now - self._row.seen_at) <= LATE
            by_lease = not wary or (punctual and self._store.clock.elapsed() >= self._wary_until)
            dead = [
                each
                for each in tx.workers.unended()
                if each.id != self.id
                and (is_gone(each) or (by_lease and abs(tx.now - each.seen_at) > LEASE))
            ]
            if not dead and not tx.deliveries.receptors_with_orphans():
                return False
        return rescue(self._store, dead)


def new_token() -> int:
    """A number that no other worker or claim has, and that JSON carries exactly."""
    return secrets.randbits(52) + 1
