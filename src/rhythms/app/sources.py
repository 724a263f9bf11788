"""An engine's sources, from its folder and from Python. Their code is imported only on use."""

import inspect
import json
import os
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from rhythms.app.context import Context
from rhythms.app.modules import origin_of
from rhythms.deployment import Deployment
from rhythms.model.errors import InvalidInput, Problem
from rhythms.model.limits import checked_name
from rhythms.ops.seed import Change
from rhythms.ops.workers import live_workers
from rhythms.schedule import Micros, Schedule
from rhythms.store.transaction import Transaction

if TYPE_CHECKING:
    from rhythms.actions import Workspace
    from rhythms.deployment.sources import FolderSource, FolderSources
    from rhythms.sources import Source
    from rhythms.sources.endpoint import Endpoint
    from rhythms.sources.scanner import SourceScanner

# By name, the fingerprint of a source's keys, or the origin of one that was added in Python.
_SOURCES = "sources"
# Seconds for which a stop waits for scans. It outlasts the grace that a command is given.
STOP_SECONDS = 5.0


class SourceSet:
    """Seeds an engine's sources, and scans those that read data. It is the runtime's `Scanner`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._from_code: dict[str, Source | Endpoint] = {}
        self._modules: dict[str, str] = {}
        self._from_folder: dict[str, FolderSource] = {}
        self._recorded: Collection[str] = ()
        self._read: FolderSources | None = None
        self._may_drop = True
        self._has_adopted = False
        self._zone = context.zone
        # Other threads read it, so it is replaced and never changed.
        self._scanners: Mapping[str, SourceScanner] = {}
        self._running_in: int | None = None
        # A stop may come while a reload is under way.
        self._lock = threading.Lock()

    @property
    def warnings(self) -> Sequence[Problem]:
        """The warnings of the last `read`."""
        return self._read.warnings if self._read else ()

    @property
    def has_read(self) -> bool:
        """Whether the folder's sources have been read."""
        return self._read is not None

    def get(self, name: str) -> "Source | Endpoint | None":
        """The source of that name. A process that has never seeded goes by the files alone."""
        in_use = self._from_folder if self._has_adopted or not self._read else self._read.sources
        return in_use[name].source if name in in_use else self._from_code.get(name)

    def signals(self) -> set[str]:
        """The signals that the sources which were added or read are known to emit."""
        read = (each.source for each in self._read.sources.values()) if self._read else ()
        sources = [*self._from_code.values(), *read]
        emitters = [*sources, *(getattr(source, "warn", None) for source in sources)]
        return {name for each in emitters if isinstance(name := getattr(each, "signal", None), str)}

    def add(self, source: "Source | Endpoint") -> None:
        """Take on a source that was made in Python."""
        from rhythms.sources.endpoint import Endpoint, shared_secret

        name = checked_name(getattr(source, "name", None), "a source's name")
        if fault := shared_secret(source, self._all().values()):
            raise InvalidInput(fault, "secret")
        if not isinstance(source, Endpoint) and not callable(getattr(source, "scan", None)):
            raise InvalidInput(f'the source "{name}" needs a method scan(stopping)', "source")
        if not isinstance(getattr(source, "schedule", None), Schedule | None):
            raise InvalidInput(f'the schedule of "{name}" must be one like Every("5m")', "source")
        if name in self._from_folder or self._from_code.setdefault(name, source) is not source:
            raise InvalidInput(f'there is already a source called "{name}"; rename one', "source")
        self._modules[name] = _calling_module()

    def origins(self) -> list[str]:
        """What tells other processes that this one scans the sources that it added in Python."""
        return [_as_origin(name) for name in self._from_code]

    def read(self, deployment: Deployment, workspace: "Workspace") -> list[Problem]:
        """Read the folder's sources, without touching the database or their data."""
        from rhythms.deployment.sources import read_sources

        self._zone = workspace.timezone
        self._read = read_sources(deployment, workspace, taken=self._from_code)
        return list(self._read.problems)

    def seed(
        self, tx: Transaction, loaded: Collection[str], assigned: Mapping[str, str], *, retire: bool
    ) -> list[Change]:
        """Record the sources. With `retire`, cancel the deadlines of those that are gone.

        `loaded` are the origins of this process's rhythms and receptors. `assigned` gives
        the origin of each of its modules in this deployment, where another program has its name.
        """
        self._may_drop = retire
        read = self._read.sources if self._read else {}
        modules = {name: assigned.get(each, each) for name, each in self._modules.items()}
        main = origin_of("__main__")
        ours = {*loaded, *modules.values(), assigned.get(main, main)}
        declared = modules | {name: each.fingerprint for name, each in read.items()}
        known = tx.key_values.all(_SOURCES)
        changed = {name: value for name, value in declared.items() if known.get(name) != value}
        absent = sorted(known.keys() - declared.keys()) if retire else []
        gone = [name for name in absent if self._is_undeclared(tx, name, known[name], ours)]
        if not declared and not gone:
            return []
        from rhythms.sources.seeding import retire_source, seed_source

        sources = {name: each.source for name, each in read.items()} | self._from_code
        for name in sorted(sources):
            seed_source(tx, sources[name], self._zone, changed=name in changed)
        if not changed and not gone:
            return []
        changes = [Change("changed" if n in known else "added", "source", n) for n in changed]
        for name in gone:
            detail = f"deadlines cancelled: {retire_source(tx, name):,}"
            changes.append(Change("retired", "source", name, detail))
        tx.key_values.put(_SOURCES, changed)
        tx.key_values.delete(_SOURCES, gone)
        return changes

    def adopt(self) -> None:
        """Scan the sources that were read from now on, since their seeding has committed."""
        if (read := self._read) is not None:
            old = self._from_folder
            # A source whose file is broken carries on as it was, and so does one that is unchanged.
            kept = {} if self._may_drop and read.complete else old
            self._from_folder = kept | {
                name: old[name] if old.get(name) == each else each
                for name, each in read.sources.items()
            }
        self._has_adopted = True
        with self._context.store.read() as tx:
            called = self._all().keys() - self._scanned().keys()
            self._recorded = tx.key_values.all(_SOURCES).keys() - called
        with self._lock:
            self._sync_scanners(self._scanners)

    def start(self) -> None:
        # After a fork, what the parent was running has no threads here.
        with self._lock:
            if self._running_in != os.getpid():
                self._running_in = os.getpid()
                self._scanners = {}
                self._sync_scanners({})

    def stop(self) -> None:
        with self._lock:
            stopped = self._scanners.values()
            self._running_in = None
            # The next boot must scan before it fires, as the first did.
            self._sync_scanners({})
        until = time.monotonic() + STOP_SECONDS
        for scanner in stopped:
            scanner.join(until)

    def step(self) -> bool:
        return any([scanner.step() for scanner in self._scanners.values()])  # noqa: C419

    def next_due(self) -> Micros | None:
        instants = (scanner.next_due() for scanner in self._scanners.values())
        return min((at for at in instants if at is not None), default=None)

    def unscanned(self) -> Collection[str]:
        # The data may have moved a deadline, and a process that lacks the source cannot tell.
        scanners = self._scanners
        scanned = {name for name, scanner in scanners.items() if scanner.has_scanned}
        return {*self._recorded, *scanners} - scanned

    def problems(self) -> Sequence[str]:
        return [each for scanner in self._scanners.values() for each in scanner.problems()]

    def _all(self) -> dict[str, "Source | Endpoint"]:
        return {name: each.source for name, each in self._from_folder.items()} | self._from_code

    def _scanned(self) -> dict[str, "Source"]:
        """The sources other than pings and webhooks, which wait to be called."""
        return {name: cast("Source", s) for name, s in self._all().items() if hasattr(s, "scan")}

    def _is_undeclared(
        self, tx: Transaction, name: str, record: str, ours: Collection[str]
    ) -> bool:
        """Whether a source that this process lacks was removed from its folder or module."""
        if not record.startswith("module:"):
            return self._read is not None and self._read.complete
        # A module may add the source in only some of its processes.
        return record in ours and not any(
            _as_origin(name) in json.loads(worker.origins) for worker in live_workers(tx)
        )

    def _sync_scanners(self, reusable: Mapping[str, "SourceScanner"]) -> None:
        """Have one scanner for each source, and stop those that are left over."""
        sources = self._scanned()
        kept = {name: each for name, each in reusable.items() if sources.get(name) is each.source}
        new = {name: self._new_scanner(each) for name, each in sources.items() if name not in kept}
        old, self._scanners = self._scanners, kept | new
        for name in old.keys() - kept.keys():
            old[name].stop()
        if self._running_in == os.getpid():
            for scanner in new.values():
                scanner.start()

    def _new_scanner(self, source: "Source") -> "SourceScanner":
        from rhythms.sources.scanner import SourceScanner

        return SourceScanner(source, self._context.store, self._context.zone)


def _as_origin(source: str) -> str:
    return f"source:{source}"


def _calling_module() -> str:
    """The origin of the code that called `engine.add_source`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "rhythms.app.engine"):
        frame = frame.f_back
    return origin_of(frame.f_globals.get("__name__", "") if frame else "")
