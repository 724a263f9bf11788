"""Dispatch: settle what has ended and lease what may start, all in one transaction."""

import logging
import threading
from collections import deque
from collections.abc import Mapping

from rhythms.engine.attempt import RunningAttempt, Services, Stop
from rhythms.engine.executors.thread import Threads
from rhythms.engine.heartbeat import new_token
from rhythms.engine.worker import ReceptorWorker
from rhythms.engine.writer import Journal
from rhythms.model.clock import SECOND
from rhythms.model.delivery import Ending, Entry
from rhythms.model.receptor import EventKind, Receptor
from rhythms.ops import log_lines
from rhythms.ops.claim import Claimer
from rhythms.ops.settle import fence, quarantine_failing, settle, wake_after_moved
from rhythms.schedule import Micros
from rhythms.store.database import Wake
from rhythms.store.deliveries import Lease
from rhythms.store.receptors import LockedReceptor
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")

# Seconds between rounds while deliveries are pending, which bounds how late an outcome is written.
BUSY_INTERVAL = 0.02
# Seconds between looks at a receptor that has no room, and at the leases of long work.
SLOW_INTERVAL = 0.5
# Seconds that timed-out work has in which to stop before it is flagged as stuck.
STUCK_AFTER = 0.25


class Dispatcher:
    """Moves deliveries between the database and this process's workers. It runs no user code."""

    def __init__(
        self, store: Store, worker_id: int, threads: Threads, wake: threading.Event
    ) -> None:
        self.draining = threading.Event()
        self.next_due: Micros | None = None
        self._store = store
        self._worker_id = worker_id
        self._threads = threads
        self._wake = wake
        self._finished: deque[Ending] = deque()
        self._unsettled: list[Ending] = []
        self._hosted: dict[int, ReceptorWorker] = {}
        # The workers that have work, among them any whose receptor is no longer hosted.
        self._active: set[ReceptorWorker] = set()
        self._visited_at: dict[int, float] = {}
        self._claimer = Claimer()
        self._services = Services(store, Journal(store), self.draining, threads.loop)
        self._leases_checked_at = 0.0
        self._contended = False

    def host(self, receptors: Mapping[int, Receptor]) -> None:
        """Claim for these receptors, by id, and for no others."""
        workers = {}
        for receptor_id, receptor in receptors.items():
            worker = self._hosted.get(receptor_id) or ReceptorWorker(
                receptor_id, receptor, self._store, self._threads, self._finished, self._wake
            )
            worker.host(receptor)
            workers[receptor_id] = worker
        self._hosted = workers

    @property
    def busy(self) -> bool:
        """Whether work is under way or unrecorded, other than threads that are stuck."""
        working = any(worker.busy for worker in tuple(self._active))
        return working or bool(self._finished or self._unsettled)

    @property
    def empty(self) -> bool:
        """Whether it holds no lease at all."""
        return not self.busy and not any(worker.running for worker in tuple(self._active))

    def interrupt_all(self) -> None:
        """Tell everything that is running to stop, because the engine cannot wait."""
        for worker in tuple(self._active):
            for attempt in worker.attempts():
                attempt.interrupt(Stop.SHUTDOWN, self._store.clock.elapsed())

    def seconds_until_next_round(self) -> float:
        """How many seconds may pass before the next round, if nothing wakes it."""
        clock = self._store.clock
        wait = clock.longest_wait
        if self.next_due is not None:
            wait = min(wait, (self.next_due - clock.micros()) / SECOND)
        if self._contended or self._unsettled:
            wait = min(wait, 0.003)
        for worker in self._active:
            if worker.pending:
                wait = min(wait, 0.002 if len(worker.running) < worker.width else BUSY_INTERVAL)
            else:
                wait = min(wait, 0.05 if worker.timeout else SLOW_INTERVAL)
        return max(wait, 0)

    def round(self) -> bool:
        """Settle and claim once, and say whether that changed anything."""
        self._watch()
        while self._finished:
            self._unsettled.append(self._finished.popleft())
        ready = [] if self.draining.is_set() else self._ready()
        self._contended = False
        if not ready and not self._unsettled:
            return False

        claimed: dict[ReceptorWorker, list[RunningAttempt]] = {}
        try:
            with self._store.write() as tx:
                wanted = {each.claim.receptor_id for each in self._unsettled}
                wanted.update(worker.id for worker in ready)
                # A receptor that another replica has is left for the next round.
                held = tx.receptors.lock(wanted, wait=False)
                self._contended = len(held) < len(wanted)
                ours = [each for each in self._unsettled if each.claim.receptor_id in held]
                endings = fence(tx, ours)
                streaks = settle(tx, endings)
                wake_after_moved(tx, held, endings)
                in_force = [
                    each
                    for each in ready
                    if each.id in held and held[each.id].definition == each.receptor.definition
                ]
                changed = self._claim(tx, in_force, held, claimed)
                if self.draining.is_set():
                    tx.wakes |= Wake.DISPATCH
        except BaseException:
            # The commit may have gone through all the same. If not, these are fenced off.
            for worker, attempts in claimed.items():
                for attempt in attempts:
                    worker.release(attempt)
            raise
        for worker, attempts in claimed.items():
            self._active.add(worker)
            worker.take(attempts)
        self._unsettled = [each for each in self._unsettled if each.claim.receptor_id not in held]
        log_lines.outcomes(endings, tx.now)
        quarantine_failing(self._store, streaks)
        return changed or bool(ours)

    def _ready(self) -> list[ReceptorWorker]:
        """The workers with due deliveries that are worth a visit, the longest unvisited first."""
        if not self._hosted:
            self.next_due = None
            return []
        with self._store.read() as tx:
            backlogs = [
                each for each in tx.receptors.backlogs() if each.receptor_id in self._hosted
            ]
        self.next_due = min(
            (each.due_at for each in backlogs if each.due_at > tx.now), default=None
        )
        overdue = self._store.clock.elapsed() - SLOW_INTERVAL
        ready = [
            worker
            for each in backlogs
            if each.due_at <= tx.now
            and (worker := self._hosted.get(each.receptor_id))
            and (worker.room() or self._visited_at.get(worker.id, overdue) <= overdue)
        ]
        return sorted(ready, key=lambda worker: self._visited_at.get(worker.id, 0))

    def _claim(
        self,
        tx: Transaction,
        workers: list[ReceptorWorker],
        held: Mapping[int, LockedReceptor],
        claimed: dict[ReceptorWorker, list[RunningAttempt]],
    ) -> bool:
        lease, elapsed = new_token(), self._store.clock.elapsed()
        suspicion = max(
            (
                attempt.claim.crashes
                for s in self._active
                for attempt in (*s.attempts(), *s.pending.copy())
            ),
            default=0,
        )
        admissions = self._claimer.admit(tx, workers, held, suspicion)
        for worker, admission in admissions.items():
            self._visited_at[worker.id] = elapsed
            if admission.start:
                claimed[worker] = [
                    RunningAttempt(self._services, claim, lease, tx.now)
                    for claim in admission.start
                ]
        started = [claim.id for each in admissions.values() for claim in each.start]
        tx.deliveries.lease(started, self._worker_id, lease)
        return any(each.start or each.queue or each.drop for each in admissions.values())

    def _watch(self) -> None:
        """Look after the work in hand: its threads, its timeouts and its leases."""
        elapsed = self._store.clock.elapsed()
        check_leases = elapsed - self._leases_checked_at >= SLOW_INTERVAL
        long_running: dict[Lease, RunningAttempt] = {}
        for worker in tuple(self._active):
            worker.give_back(everything=self.draining.is_set() or worker.id not in self._hosted)
            worker.start_pending()
            attempts = worker.attempts()
            if not attempts and not worker.busy:
                self._active.discard(worker)
            for attempt in attempts if check_leases or worker.timeout else ():
                age = elapsed - attempt.began_elapsed
                if worker.timeout is not None and age > worker.timeout:
                    self._time_out(worker, attempt, elapsed)
                if check_leases and attempt.stop is None and age > BUSY_INTERVAL:
                    long_running[Lease(attempt.claim.id, attempt.lease)] = attempt
        if long_running:
            self._leases_checked_at = elapsed
            with self._store.read() as tx:
                for lease in tx.deliveries.revoked(list(long_running)):
                    long_running[lease].interrupt(Stop.REVOKED, elapsed)

    def _time_out(self, worker: ReceptorWorker, attempt: RunningAttempt, elapsed: float) -> None:
        attempt.interrupt(Stop.TIMEOUT, elapsed)
        if attempt.stuck or elapsed - attempt.stopped_elapsed < STUCK_AFTER:
            return
        # A thread cannot be killed. It keeps its lease, so that no retry runs beside it.
        with self._store.write() as tx:
            entry = Entry(attempt.claim.id, tx.now, EventKind.STUCK, None, "{}")
            if tx.events.append_if_leased(entry, attempt.lease):
                tx.deliveries.flag([attempt.claim.id], "stuck")
        attempt.stuck = True
        log.error(
            "%s is stuck: delivery %d is still running after its timeout of %s",
            worker.receptor.name,
            attempt.claim.id,
            worker.receptor.timeout,
        )
