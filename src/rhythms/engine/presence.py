"""Leases: a process says that it is alive, and recovers the work of those that are not."""

import json
import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rhythms.engine import report
from rhythms.engine.report import Ending
from rhythms.engine.settling import as_cancelled, quarantine_failing, settle
from rhythms.model.clock import SECOND
from rhythms.model.machine import has_exited, this_machine
from rhythms.model.outcome import crashed
from rhythms.model.receptor import EventKind
from rhythms.schedule import Micros
from rhythms.store.database import Wake
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction
from rhythms.store.workers import LEASE, WorkerRow

RENEW_EVERY = 4 * SECOND
REAP_EVERY = SECOND
# Whatever kept this process from renewing (a suspend, the database) may have kept the others too.
LATE = 7 * SECOND
WARY_SECONDS = 6.0


class Standing(NamedTuple):
    """What a worker tells the others about itself."""

    ticked_at: Micros
    origins: Iterable[str]
    receptors: Iterable[str]
    problems: Iterable[str]


class Presence:
    """This process's row in the table of workers."""

    def __init__(self, store: Store, standing: Callable[[], Standing]) -> None:
        self.id = new_token()
        self._store = store
        self._standing = standing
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
        ticked_at, *lists = self._standing()
        last = self._row
        with self._store.write() as tx:
            lapsed = last is None or (not awake and abs(tx.now - last.seen_at) > LEASE)
            if lapsed and last is not None:
                tx.workers.save(last._replace(id=new_token(), ended=1))
            row = WorkerRow(
                self.id,
                socket.gethostname(),
                this_machine(),
                os.getpid(),
                tx.now if lapsed or last is None else last.started_at,
                tx.now,
                ticked_at,
                int(ended),
                *(json.dumps(sorted(each)) for each in lists),
            )
            tx.workers.save(row)
        self._row = row
        if last is None or abs(row.seen_at - last.seen_at) > LATE:
            self._wary_until = self._store.clock.elapsed() + WARY_SECONDS

    def _reap(self, *, wary: bool) -> bool:
        with self._store.read() as tx:
            punctual = self._row is not None and abs(tx.now - self._row.seen_at) <= LATE
            by_lease = not wary or (punctual and self._store.clock.elapsed() >= self._wary_until)
            dead = [
                each
                for each in tx.workers.unended()
                if each.id != self.id
                and (_is_gone(each) or (by_lease and abs(tx.now - each.seen_at) > LEASE))
            ]
            if not dead and not tx.deliveries.receptors_with_orphans():
                return False
        endings = []
        with self._store.write() as tx:
            tx.workers.end(dead)
            for held in tx.receptors.lock(
                tx.deliveries.receptors_with_orphans(), wait=False
            ).values():
                orphans = tx.deliveries.orphans(held.id)
                cancelled = tx.deliveries.cancelled_while_running(each.id for each in orphans)
                for claim in orphans:
                    ended = crashed(claim, tx.now, at_most_once=bool(held.at_most_once))
                    if claim.id in cancelled:
                        ended = as_cancelled(ended, tx.now)
                    endings.append(Ending(held.name, claim, None, ended, EventKind.CUT_OFF))
            streaks = settle(tx, endings)
            tx.wakes |= Wake.DISPATCH
        report.outcomes(endings, tx.now)
        quarantine_failing(self._store, streaks)
        return bool(endings)


def live_workers(tx: Transaction) -> list[WorkerRow]:
    """The workers that hold a lease, and are not known to be dead."""
    return [
        each
        for each in tx.workers.unended()
        if abs(tx.now - each.seen_at) <= LEASE and not _is_gone(each)
    ]


def hosts_of_receptors(tx: Transaction, *, without: int | None = None) -> Counter[str]:
    """By receptor, how many live workers have its code, leaving out the worker `without`."""
    workers = (each for each in live_workers(tx) if each.id != without)
    return Counter(name for worker in workers for name in json.loads(worker.receptors))


def new_token() -> int:
    """A number that no other worker or claim has, and that JSON carries exactly."""
    return secrets.randbits(52) + 1


def _is_gone(worker: WorkerRow) -> bool:
    return has_exited(worker.machine, worker.process)
