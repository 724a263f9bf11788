"""The engine at work: its loops on threads of their own, or stepped by hand on the caller's."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from rhythms.engine.clock_watcher import ClockWatcher
from rhythms.engine.deploy_watcher import DeployWatcher
from rhythms.engine.dispatcher import Dispatcher
from rhythms.engine.executors.thread import Threads
from rhythms.engine.heartbeat import Heartbeat, WorkerReport
from rhythms.engine.monitor import Monitor
from rhythms.engine.pruner import Pruner
from rhythms.engine.scheduler import Scheduler
from rhythms.model.clock import SECOND
from rhythms.model.errors import DatabaseError
from rhythms.model.outcome import describe_error
from rhythms.model.receptor import Receptor
from rhythms.ops.handover import Handover
from rhythms.schedule import Micros
from rhythms.store.database import Wake
from rhythms.store.store import Store
from rhythms.store.transaction import SOON, Transaction

log = logging.getLogger("rhythms")

# Seconds after a fault before a loop tries again.
RETRY_INTERVAL = 0.5
# Seconds to wait when what is due is in another replica's hands.
CONTENDED_INTERVAL = 0.01
# Seconds before a handover tries again for a receptor that was locked, as a busy one often is.
HANDOVER_INTERVAL = 0.05
UPKEEP_INTERVAL = 5.0
# Seconds that interrupted work has in which to stop.
INTERRUPT_GRACE = 8.0


class Scanner(Protocol):
    """Whatever keeps the deadlines of a process's sources in line with their data."""

    def start(self) -> None:
        """Scan in the background from now on."""

    def stop(self) -> None:
        """Stop scanning."""

    def step(self) -> bool:
        """Scan what is due on this thread, and say whether that changed anything."""

    def next_due(self) -> Micros | None:
        """When a source is next to be scanned by its own schedule."""

    def unscanned(self) -> Collection[str]:
        """The sources whose first scan has neither ended nor failed. Their deadlines wait."""

    def problems(self) -> Sequence[str]:
        """What is wrong with the sources."""


@dataclass(frozen=True, slots=True)
class Hosting:
    """What a process runs: its receptors by id, and the origins that they come from."""

    receptors: Mapping[int, Receptor] = field(default_factory=dict)
    origins: Collection[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    # What is wrong with its declarations, which makes it unhealthy.
    problems: Sequence[str] = ()
    # How long it says that history is kept, if it says.
    retention: int | None = None


class Runtime:
    """One process's part in a deployment, from boot to shutdown."""

    def __init__(
        self,
        store: Store,
        scanner: Scanner,
        reseed: Callable[[], object] | None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.process = os.getpid()
        self.in_background = False
        self.ticked_at = store.clock.micros()
        self.hosting = Hosting()
        self._store = store
        self._scanner = scanner
        self._stopping = threading.Event()
        self._stopped = threading.Event()
        self._drained = threading.Event()
        self._firing_ended = threading.Event()
        self._wake_firing = threading.Event()
        self._wake_dispatch = threading.Event()
        self._has_said_stopping = False
        self._faults: dict[str, str] = {}
        self._loops: list[threading.Thread] = []
        self._threads = Threads(loop)
        self._clock_watcher = ClockWatcher(store)
        self._scheduler = Scheduler(store, scanner.unscanned)
        self._monitor = Monitor(store)
        self._pruner = Pruner(store)
        self._deploys = DeployWatcher(store, reseed)
        self.heartbeat = Heartbeat(store, lambda: self._report(self.hosting))
        self._dispatcher = Dispatcher(store, self.heartbeat.id, self._threads, self._wake_dispatch)

    def announce(self, tx: Transaction, hosting: Hosting) -> None:
        """Tell the other workers what this one will host once `tx` commits."""
        self.heartbeat.announce(tx, self._report(hosting))

    def host(self, hosting: Hosting) -> None:
        """Take on what a seeding has found."""
        self.hosting = hosting
        self._pruner.retention = hosting.retention
        self.heartbeat.renew()
        self._dispatcher.host(hosting.receptors)
        if self._wake not in self._store.listeners:
            self._store.listeners.append(self._wake)
        self._wake(Wake.ALL)

    @property
    def stopping(self) -> bool:
        """Whether it has been told to stop, and so starts nothing new."""
        return self._stopping.is_set()

    def problems(self) -> list[str]:
        """What is wrong in this process."""
        clock = [self._clock_watcher.problem] if self._clock_watcher.problem else []
        found = [*self._faults.copy().values(), *clock, *self.hosting.problems]
        return list(dict.fromkeys([*found, *self._scheduler.problems(), *self._scanner.problems()]))

    def start(self) -> None:
        """Run the loops in the background. Firing has a thread that no receptor can hold up."""
        self.in_background = True
        self._scanner.start()
        for name, work, wake, until in (
            ("firing", self._fire, self._wake_firing, self._firing_ended),
            ("deploys", self._watch_deploys, self._stopping, self._stopping),
            ("upkeep", self._keep_up, self._stopping, self._stopping),
            ("dispatch", self._dispatch, self._wake_dispatch, self._stopped),
            ("listening", self._listen, self._stopped, self._stopped),
        ):
            thread = threading.Thread(
                target=self._repeat,
                args=(name, work, wake, until),
                name=f"rhythms-{name}",
                daemon=True,
            )
            thread.start()
            self._loops.append(thread)

    def step(self, *, awake_since: Micros | None = None) -> None:
        """Do all that is due at the clock's present, and wait for the receptors that it starts."""
        while True:
            self._wake_dispatch.clear()
            self._clock_watcher.look(awake_since=awake_since)
            self.ticked_at = self._store.clock.micros()
            changed = self.heartbeat.keep(awake=awake_since is not None, wary=False)
            changed |= self._deploys.look(self.hosting.versions)
            changed |= self._scanner.step()
            while self._scheduler.fire_due():
                changed = True
            if self._dispatcher.round() or changed:
                continue
            if self._dispatcher.busy:
                self._wake_dispatch.wait(self._dispatcher.seconds_until_next_round())
            elif (
                not (self._monitor.run_due() | self._pruner.run_due())
                and not self._wake_dispatch.is_set()
            ):
                return

    def next_due(self) -> Micros | None:
        """When something is next due, as of the last step."""
        parts = [each.next_due for each in (self._scheduler, self._dispatcher, self._monitor)]
        parts.append(self._deploys.takeover_at)
        now = self._store.clock.micros()
        return min(
            (at for at in (*parts, self._scanner.next_due()) if at and at > now), default=None
        )

    def stop(self, timeout: float | None = None) -> bool:
        """Start nothing new, wait for running work, and say whether it all ended.

        Ticks fire until then, so that none is missed, and their deliveries wait for another engine.
        Past `timeout` seconds the work is interrupted. Any that goes on keeps its lease.
        """
        if not self._stopping.is_set():
            self._stopping.set()
            self._dispatcher.draining.set()
            self._wake(Wake.ALL)
            self._scanner.stop()
            if not self.in_background:
                arguments = "dispatch", self._dispatch, self._wake_dispatch, self._stopped
                threading.Thread(target=self._repeat, args=arguments, daemon=True).start()
        if not self._drained.wait(timeout):
            self._dispatcher.interrupt_all()
            self._drained.wait(INTERRUPT_GRACE)
        self._firing_ended.set()
        self._wake_firing.set()
        for thread in self._loops[:3]:
            thread.join(INTERRUPT_GRACE)
        for thread in self._loops[3:]:
            thread.join(CONTENDED_INTERVAL)
        return self._stopped.is_set()

    def _repeat(
        self, name: str, work: Callable[[], float], wake: threading.Event, until: threading.Event
    ) -> None:
        while not until.is_set():
            try:
                wait = work()
            except Exception as error:
                if not until.is_set():
                    self._note_fault(name, error)
                until.wait(RETRY_INTERVAL)
            else:
                if self._faults.pop(name, None) and not self._faults:
                    log.warning("the engine is working again")
                if wait > 0 and not until.is_set():
                    wake.wait(wait)

    def _note_fault(self, name: str, error: Exception) -> None:
        expected = isinstance(error, DatabaseError)
        fault = f"the database: {error}" if expected else f"{name}: {describe_error(error)}"
        if fault not in self._faults.copy().values():
            log.error("%s; trying again", fault, exc_info=not expected)
        # Listening only hurries things up, and does not return while it works.
        if name != "listening":
            self._faults[name] = fault

    def _fire(self) -> float:
        clock = self._store.clock
        self._wake_firing.clear()
        self._clock_watcher.look()
        began = clock.micros()
        fired = self._scheduler.fire_due(lookahead=SOON)
        now = self.ticked_at = clock.micros()
        due = self._scheduler.next_due
        if fired or due is None:
            return 0 if fired else clock.longest_wait
        return CONTENDED_INTERVAL if due <= began else min((due - now) / SECOND, clock.longest_wait)

    def _dispatch(self) -> float:
        self._wake_dispatch.clear()
        try:
            if self.stopping and not self._has_said_stopping:
                self._say_stopping()
            if self.heartbeat.keep() | self._dispatcher.round():
                return 0
        except DatabaseError:
            # With nothing to record, an outage is no reason to keep the program from exiting.
            if self._stopping.is_set() and self._dispatcher.empty:
                self._finish()
            raise
        if self._stopping.is_set() and self._dispatcher.empty:
            try:
                self.heartbeat.renew(ended=True)
            finally:
                self._finish()
        elif self._stopping.is_set() and not self._dispatcher.busy:
            self._drained.set()
        return self._dispatcher.seconds_until_next_round()

    def _say_stopping(self) -> None:
        """Have the other workers take over now, and not once the last work has ended."""
        self.heartbeat.renew()
        with self._store.write() as tx:
            # This thread renews the lease, so it must not wait for a seeding. The other workers
            # see that this one is stopping, and hand over themselves.
            if tx.deployments.try_lock():
                Handover(tx).run()
        self._has_said_stopping = True

    def _watch_deploys(self) -> float:
        if self._deploys.look(self.hosting.versions):
            return CONTENDED_INTERVAL
        return HANDOVER_INTERVAL if self._deploys.contended else self._store.clock.longest_wait

    def _keep_up(self) -> float:
        # The pause between batches leaves the database to the work that is due.
        if self._monitor.run_due() | self._pruner.run_due():
            return CONTENDED_INTERVAL
        return UPKEEP_INTERVAL * self._store.clock.longest_wait

    def _listen(self) -> float:
        self._store.database.listen(lambda: self._wake(Wake.ALL), self._stopped)
        return 0

    def _finish(self) -> None:
        self._store.listeners.remove(self._wake)
        self._threads.close()
        self._stopped.set()
        self._drained.set()

    def _wake(self, loops: Wake) -> None:
        if loops & Wake.FIRING:
            self._wake_firing.set()
        if loops & Wake.DISPATCH:
            self._wake_dispatch.set()

    def _report(self, hosting: Hosting) -> WorkerReport:
        receptors = hosting.receptors.values()
        return WorkerReport(
            ticked_at=self.ticked_at,
            origins=hosting.origins,
            receptors=[each.name for each in receptors],
            problems=self.problems(),
            versions=hosting.versions,
            definitions={each.name: each.definition for each in receptors if each.definition},
            stopping=self.stopping,
        )
