"""Scans one source, on a thread of its own or stepped by hand."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from rhythms.model.clock import MINUTE, SECOND
from rhythms.model.deadline import Deadline
from rhythms.model.errors import Conflict, DatabaseError
from rhythms.model.limits import storable_text
from rhythms.model.outcome import describe_error
from rhythms.model.receptor import Interrupted
from rhythms.model.secrets import redact
from rhythms.schedule import Micros, Schedule
from rhythms.sources.arrivals import Arrivals
from rhythms.sources.reconciler import Reconciler
from rhythms.sources.source import Arrival, Reading, Source
from rhythms.store.store import Store
from rhythms.store.wake import Wake

log = logging.getLogger("rhythms")

RESCAN_EVERY = 30 * SECOND
STUCK_AFTER = 10 * MINUTE
PROBLEMS_SHOWN = 10
# Seconds after a fault of the database before a scan is tried again.
RETRY_INTERVAL = 0.5
# Seconds to wait before believing that a file is gone. Some editors save by moving it aside.
MISSING_FILE_GRACE = 0.1
# The fewest seconds between two scans, however many change notifications arrive.
MIN_SCAN_INTERVAL = 0.05


class SourceScanner:
    """One source in one process, from a boot to the next stop."""

    def __init__(self, source: Source, store: Store, zone: str) -> None:
        self.source = source
        self.has_scanned = False
        schedule: Schedule | None = getattr(source, "schedule", None)
        self._schedule = None if schedule is None else schedule.in_zone(zone)
        self._store = store
        self._reconciler = Reconciler(store, source.name)
        self._arrivals = Arrivals(store, source.name)
        self._timed_at: Micros | None = None
        self._due: Micros | None = None
        self._began: Micros | None = None
        self._faults: Sequence[str] = ()
        self._scan_requested = threading.Event()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def next_due(self) -> Micros | None:
        """The next tick of the source's own schedule, or when a file will have settled."""
        return _earliest(None if self._schedule is None else self._due, self._arrivals.next_due())

    def problems(self) -> list[str]:
        """What the last scan found wrong."""
        faults, began = self._faults, self._began
        shown = list(faults[:PROBLEMS_SHOWN])
        if len(faults) > PROBLEMS_SHOWN:
            shown.append(f"and {len(faults) - PROBLEMS_SHOWN:,} more problems")
        if began is not None and self._store.clock.micros() - began > STUCK_AFTER:
            shown.append("its scan has not ended in ten minutes")
        return [self._in_words(fault) for fault in shown]

    def step(self) -> bool:
        """Scan on this thread, and say whether a scan that was due changed anything."""
        is_due = self._is_due()
        if not is_due and self._schedule is not None:
            return False
        # No watcher is running, so scan even when not due. Such a scan returns False, or a source
        # that differs at every scan would keep the engine from becoming idle.
        return self._scan(is_due) and is_due

    def start(self) -> None:
        """Scan in the background until `stop`."""
        self._spawn("scanning", self._keep_scanning)
        if hasattr(self.source, "watch"):
            self._spawn("watching", self._watch)

    def stop(self) -> None:
        """Record no scan from now on."""
        self._stopping.set()
        self._scan_requested.set()

    def join(self, until: float) -> None:
        """Wait for its threads, at most until `time.monotonic()` reaches `until`."""
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(until - time.monotonic(), 0))

    def _spawn(self, job: str, target: Callable[[], None]) -> None:
        name = f"rhythms-{job}-{self.source.name}"
        self._threads.append(threading.Thread(target=target, name=name, daemon=True))
        self._threads[-1].start()

    def _watch(self) -> None:
        try:
            self.source.watch(self._scan_requested.set, self._stopping)  # type: ignore[attr-defined]
        except Exception as error:
            log.error("%s", self._in_words(f"it is no longer watched: {describe_error(error)}"))

    def _keep_scanning(self) -> None:
        clock = self._store.clock
        while not self._stopping.is_set():
            is_due = self._is_due()
            if is_due or self._scan_requested.is_set():
                self._scan_requested.clear()
                try:
                    self._scan(is_due)
                except DatabaseError as error:
                    self._report([f"its scan cannot be recorded: {error}"])
                    self._scan_requested.set()
                    self._stopping.wait(RETRY_INTERVAL)
                if self._stopping.wait(MIN_SCAN_INTERVAL):
                    return
            due = _earliest(self._due, self._arrivals.next_due())
            left = clock.longest_wait if due is None else (due - clock.micros()) / SECOND
            self._scan_requested.wait(min(left, clock.longest_wait))

    def _is_due(self) -> bool:
        now = self._store.clock.micros()
        # After the clock steps back, the next scan would otherwise be that much further off.
        if self._timed_at is None or now < self._timed_at:
            return True
        due = _earliest(self._due, self._arrivals.next_due())
        return due is not None and due <= now

    def _scan(self, is_due: bool) -> bool:
        changed = False
        began = self._began = self._store.clock.micros()
        try:
            readings, arrivals, faults = self._read()
            if self._threads and self._reconciler.lacks_places(readings):
                self._stopping.wait(MISSING_FILE_GRACE)
                readings, arrivals, faults = self._read()
            if self._stopping.is_set():
                return False
            overwrite = is_due and self._schedule is not None
            changed = self._arrivals.record(arrivals, readings, began)
            changed |= self._reconciler.record(readings, audit=is_due, overwrite=overwrite)
        except DatabaseError:
            raise
        except Exception as error:
            faults = [str(error) if isinstance(error, Conflict) else describe_error(error)]
        finally:
            self._began = None
        self._report(faults)
        if is_due:
            now = self._timed_at = self._store.clock.micros()
            schedule = self._schedule
            self._due = now + RESCAN_EVERY if schedule is None else schedule.next_micros(now)
        if not self.has_scanned:
            self.has_scanned = True
            self._store.wake(Wake.FIRING)
        return changed

    def _read(self) -> tuple[dict[str, Reading], list[Arrival], list[str]]:
        arrivals: list[Arrival] = []
        try:
            found, arrivals = _sorted_by_kind(self.source.scan(self._stopping))
        except Interrupted:
            found = [Reading.failed("")]
        except (Exception, SystemExit) as error:
            found = [Reading.failed("", f"its scan failed: {describe_error(error)}")]
        faults = [str(problem) for reading in found for problem in reading.problems]
        return {reading.place: reading for reading in found}, arrivals, list(dict.fromkeys(faults))

    def _report(self, faults: Sequence[str]) -> None:
        if faults != self._faults:
            reported = set(self._faults)
            for fault in [each for each in faults if each not in reported][:PROBLEMS_SHOWN]:
                log.warning("%s", self._in_words(fault))
            self._faults = faults

    def _in_words(self, fault: str) -> str:
        return storable_text(redact(f'the source "{self.source.name}": {fault}'))


def _earliest(*instants: Micros | None) -> Micros | None:
    return min((each for each in instants if each is not None), default=None)


def _sorted_by_kind(
    found: Iterable[Deadline | Reading | Arrival],
) -> tuple[list[Reading], list[Arrival]]:
    readings, bare, arrivals = [], [], []
    for each in found:
        if isinstance(each, Arrival):
            arrivals.append(each)
        elif isinstance(each, Reading):
            readings.append(each)
        elif isinstance(each, Deadline):
            bare.append(each)
        else:
            raise TypeError(f"it gave a {type(each).__name__}, not a Deadline or a Reading")
    # Bare deadlines form one place. It is always present, so an empty scan cancels them.
    complete = all(each.complete for each in readings if not each.place)
    return [Reading("\0", bare, complete=complete), *readings], arrivals
