"""An engine's sources, from its folder and from Python. With none, it imports none of them."""

import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from rhythms.app.context import Context
from rhythms.deployment import Deployment
from rhythms.engine.seeding import Change
from rhythms.model.errors import InvalidInput, Problem
from rhythms.model.limits import checked_name
from rhythms.schedule import Micros, Schedule
from rhythms.store.transaction import Transaction

if TYPE_CHECKING:
    from rhythms.actions import Surroundings
    from rhythms.deployment.sources import FolderSource, FolderSources
    from rhythms.sources import Source
    from rhythms.sources.scanning import Scanning

# By name, the fingerprint of a source's keys, or nothing for one that was made in Python.
_SOURCES = "sources"
# Seconds for which a stop waits for scans. It outlasts the grace that a command is given.
STOP_PATIENCE = 5.0


class Sourcing:
    """The runtime's `Scanner`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._from_code: dict[str, Source] = {}
        self._from_folder: dict[str, FolderSource] = {}
        self._read: FolderSources | None = None
        self._may_drop = True
        # Other threads read it, so it is replaced and never changed.
        self._scannings: Mapping[str, Scanning] = {}
        self._running_in: int | None = None
        # A stop may come while a reload is under way.
        self._lock = threading.Lock()

    @property
    def warnings(self) -> Sequence[Problem]:
        """What the last `read` found worth telling, though it stops nothing."""
        return self._read.warnings if self._read else ()

    def signals(self) -> set[str]:
        """The signals that the sources which were added or read are known to emit."""
        read = (each.source for each in self._read.sources.values()) if self._read else ()
        sources = [*self._from_code.values(), *read]
        emitters = [*sources, *(getattr(source, "warn", None) for source in sources)]
        return {name for each in emitters if isinstance(name := getattr(each, "signal", None), str)}

    def add(self, source: "Source") -> None:
        """Take on a source that was made in Python."""
        name = checked_name(getattr(source, "name", None), "a source's name")
        if not callable(getattr(source, "scan", None)):
            raise InvalidInput(f'the source "{name}" needs a method scan(stopping)', "source")
        if not isinstance(getattr(source, "schedule", None), Schedule | None):
            raise InvalidInput(f'the schedule of "{name}" must be one like Every("5m")', "source")
        if name in self._from_folder or self._from_code.setdefault(name, source) is not source:
            raise InvalidInput(f'there is already a source called "{name}"; rename one', "source")

    def read(self, deployment: Deployment, surroundings: "Surroundings") -> list[Problem]:
        """Read the folder's sources, without touching the database or their data."""
        from rhythms.deployment.sources import read_sources

        self._read = read_sources(deployment, surroundings, taken=self._from_code)
        return list(self._read.problems)

    def seed(self, tx: Transaction, *, retire: bool) -> list[Change]:
        """Record the sources that were read. With `retire`, cancel the deadlines of those gone."""
        self._may_drop = retire
        read = self._read.sources if self._read else {}
        declared = dict.fromkeys(self._from_code, "")
        declared |= {name: each.fingerprint for name, each in read.items()}
        known = tx.notes.all(_SOURCES)
        changed = {name: value for name, value in declared.items() if known.get(name) != value}
        # Only a process that has read the whole folder can tell that a source has left it.
        is_whole = retire and self._read is not None and self._read.is_whole
        gone = sorted(name for name in known if is_whole and known[name] and name not in declared)
        if not changed and not gone:
            return []
        from rhythms.sources import ledger

        changes = []
        for name in changed:
            ledger.revive(tx, name)
            changes.append(Change("changed" if name in known else "added", "source", name))
        for name in gone:
            detail = f"deadlines cancelled: {ledger.retire(tx, name):,}"
            changes.append(Change("retired", "source", name, detail))
        tx.notes.put(_SOURCES, changed)
        tx.notes.delete(_SOURCES, gone)
        return changes

    def adopt(self) -> None:
        """Scan the sources that were read from now on, since their seeding has committed."""
        if (read := self._read) is not None:
            old = self._from_folder
            # A source whose file is broken carries on as it was, and so does one that is unchanged.
            kept = {} if self._may_drop and read.is_whole else old
            self._from_folder = kept | {
                name: old[name] if old.get(name) == each else each
                for name, each in read.sources.items()
            }
        with self._lock:
            self._arrange(self._scannings)

    def start(self) -> None:
        # After a fork, what the parent was running has no threads here.
        with self._lock:
            if self._running_in != os.getpid():
                self._running_in = os.getpid()
                self._scannings = {}
                self._arrange({})

    def stop(self) -> None:
        with self._lock:
            stopped = self._scannings.values()
            self._running_in = None
            # The next boot must scan before it fires, as the first did.
            self._arrange({})
        until = time.monotonic() + STOP_PATIENCE
        for scanning in stopped:
            scanning.join(until)

    def step(self) -> bool:
        return any([scanning.step() for scanning in self._scannings.values()])  # noqa: C419

    def next_due(self) -> Micros | None:
        instants = (scanning.next_due() for scanning in self._scannings.values())
        return min((at for at in instants if at is not None), default=None)

    def unscanned(self) -> Collection[str]:
        return [name for name, scanning in self._scannings.items() if not scanning.has_scanned]

    def problems(self) -> Sequence[str]:
        return [each for scanning in self._scannings.values() for each in scanning.problems()]

    def _arrange(self, reusable: Mapping[str, "Scanning"]) -> None:
        """Have one scanning for each source, and stop those that are left over."""
        sources = {name: each.source for name, each in self._from_folder.items()} | self._from_code
        kept = {name: each for name, each in reusable.items() if sources.get(name) is each.source}
        new = {name: self._scanning(each) for name, each in sources.items() if name not in kept}
        old, self._scannings = self._scannings, kept | new
        for name in old.keys() - kept.keys():
            old[name].stop()
        if self._running_in == os.getpid():
            for scanning in new.values():
                scanning.start()

    def _scanning(self, source: "Source") -> "Scanning":
        from rhythms.sources.scanning import Scanning

        return Scanning(source, self._context.store, self._context.zone)
