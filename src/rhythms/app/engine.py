"""The `Engine`: the one face of a deployment's declarations, operations and running."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rhythms.app.boot import Seeding
from rhythms.app.context import micros
from rhythms.app.deadlines import DeadlineOperations
from rhythms.app.decorators import Declared, Receptors
from rhythms.app.deliveries import DeliveryOperations
from rhythms.app.foreground import Foreground
from rhythms.app.host import Host
from rhythms.app.location import locate
from rhythms.app.origins import FolderOrigin, Origin
from rhythms.app.receptors import ReceptorOperations
from rhythms.app.rhythms import RhythmOperations
from rhythms.app.signals import SignalOperations, current_parent
from rhythms.deployment import Deployment
from rhythms.model.attempt import active_attempt
from rhythms.model.clock import SECOND, Clock, ManualClock
from rhythms.model.errors import Conflict, InvalidInput
from rhythms.model.limits import checked_duration, checked_name
from rhythms.model.retention import UNSTATED, Retention, retention_micros
from rhythms.ops.emit import emit
from rhythms.ops.seed import Change
from rhythms.reports.health import Health, check_health
from rhythms.schedule import Duration, ScheduleError, from_micros, zone_name
from rhythms.store.database import open_database
from rhythms.store.dialect import SQLITE
from rhythms.store.store import Store
from rhythms.store.transfer import export_lines, restore_lines

if TYPE_CHECKING:
    from rhythms.actions import Workspace
    from rhythms.app.aio import AsyncEngine
    from rhythms.pipelines import Workflow
    from rhythms.sources import Source


class Engine(Receptors):
    """One deployment in one database. Making one opens no connection and starts no thread.

    `database` is `sqlite:///PATH`, `postgresql://…` or `:memory:`. `timezone` is the zone of
    schedules that state none. `retention` is how long history is kept, or None for ever. The
    deployment remembers it, so an engine that states none changes nothing.
    """

    def __init__(
        self,
        database: str | PathLike[str] = "sqlite:///rhythms.db",
        deployment: str = "default",
        timezone: str = "UTC",
        clock: Clock | None = None,
        *,
        retention: Retention = UNSTATED,
    ) -> None:
        super().__init__()
        try:
            zone = zone_name(timezone)
        except ScheduleError as error:
            raise InvalidInput(f"timezone: {error}", "timezone") from None
        self._url = os.fspath(database)
        store = Store(open_database(database), checked_name(deployment, "deployment"), clock)
        self._host = Host(store, zone, retention_micros(retention), lambda: self.declared.values())
        self._foreground: Foreground | None = None
        self.folder: Deployment | None = None
        self.context = self._host.context
        self.origins = self._host.origins
        self.middleware = self._host.middleware
        self.sources = self._host.sources
        self.rhythms = RhythmOperations(self.context)
        self.deadlines = DeadlineOperations(self.context)
        self.signals = SignalOperations(self.context)
        self.deliveries = DeliveryOperations(self.context)
        self.receptors = ReceptorOperations(self.context)

    @classmethod
    def from_deployment(
        cls,
        folder: str | PathLike[str],
        database: str | PathLike[str] | None = None,
        clock: Clock | None = None,
        *,
        name: str | None = None,
    ) -> Self:
        """The engine of a deployment's folder. Its templates and workflows are read at boot."""
        deployment = Deployment.open(folder, database=(database and os.fspath(database)) or None)
        url, name = locate(replace(deployment, name=name or deployment.name))
        engine = cls(url, name, deployment.timezone, clock)
        engine.folder = deployment
        engine.add_origin(FolderOrigin(deployment, engine.workspace, engine.sources))
        return engine

    @property
    def deployment(self) -> str:
        """The deployment's name, which is its namespace in the database."""
        return self._store.deployment

    @property
    def timezone(self) -> str:
        """The zone of schedules that state none."""
        return self.context.zone

    @property
    def clock(self) -> Clock:
        """The clock by which it fires. On PostgreSQL the default follows the server's."""
        return self._store.clock

    @property
    def running(self) -> bool:
        """Whether this process is firing in the background."""
        return self._host.running

    @cached_property
    def aio(self) -> "AsyncEngine":
        """Every operation, awaitable."""
        from rhythms.app.aio import AsyncEngine

        return AsyncEngine(self)

    def include(self, other: "Receptors | Workflow") -> None:
        """Take on a group of receptors, or a workflow that was built in Python."""
        if isinstance(other, Receptors):
            super().include(other)
        elif not hasattr(other, "receptor"):
            raise InvalidInput(f"include takes a Receptors or a Workflow, not {other!r}")
        else:
            module = sys._getframe(1).f_globals["__name__"]
            receptor = other.receptor(self.workspace())
            self.declare(Declared.by(module, receptor, other.rhythm(self.timezone)))

    def declare(self, declared: Declared) -> None:
        super().declare(declared)
        self._host.declarations_changed()

    def add_source(self, source: "Source") -> None:
        """Keep deadlines in line with the data that `source` reads, while the engine runs."""
        self.sources.add(source)
        self._host.declarations_changed()

    def add_origin(self, origin: Origin) -> None:
        """Seed from more files, at boot and on each reload."""
        self.origins.append(origin)
        self._host.declarations_changed()

    def emit(
        self,
        name: str,
        payload: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        connection: Any = None,
    ) -> str:
        """Emit a signal and return its id. One name and key emit once while history keeps them."""
        self.context.before_write(connection)
        return emit(self._store, name, payload, key, current_parent(), connection)

    def health(self) -> Health:
        """Whether ticks are firing and being received, and what is wrong if not."""
        return check_health(self._store, self._host.runtime)

    def apply(self, *, dry_run: bool = False) -> list[Change]:
        """Seed without running. If anything is wrong, change nothing and raise it all."""
        return self._host.seed(Seeding.DRY_RUN if dry_run else Seeding.APPLY).changes

    def reload(self) -> list[Change]:
        """Read the files again while running. What is broken stays as it was, and is reported."""
        return self._host.reload()

    def start(self, *, seed: bool = True, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Boot, and fire in the background. `async def` receptors run on `loop` if one is given."""
        self._host.start(seed, loop)

    def run(self, *, seed: bool = True, started: Callable[[], object] | None = None) -> None:
        """Run until SIGTERM, Ctrl-C or `stop`, and then wait for the work under way.

        A second signal interrupts that work, and SIGHUP reloads. `started` is called once it is up.
        """
        with Foreground(self.stop, self.reload) as self._foreground:
            self.start(seed=seed)
            if started is not None:
                started()
            self._foreground.wait()

    def stop(self, timeout: Duration | None = None) -> None:
        """Start nothing new, and wait for running work. Past `timeout` it is interrupted."""
        seconds = None if timeout is None else checked_duration(timeout, "timeout") / SECOND
        if self._host.runtime is not None and active_attempt.get() is not None:
            # A receptor that waited here would be waiting for itself.
            threading.Thread(target=self.stop, args=(timeout,), daemon=True).start()
        elif self._host.stop(seconds) and self._foreground is not None:
            self._foreground.stopped()

    def close(self) -> None:
        """Stop, and close the connections. A database in memory is gone after that."""
        self.stop()
        self._host.close()

    def run_until_idle(self) -> None:
        """Boot if need be, and do all that is due at the clock's present, as after a sleep."""
        self._host.stepper().step()

    def run_until(self, instant: datetime) -> None:
        """Walk a manual clock to `instant`, as if the engine had been up throughout."""
        clock, end = self.clock, micros(instant, "instant")
        if not isinstance(clock, ManualClock):
            raise Conflict("run_until moves the clock, so it needs Engine(clock=ManualClock(…))")
        runtime = self._host.stepper()
        runtime.step()
        while (now := clock.micros()) < end:
            clock.set(from_micros(min(runtime.next_due() or end, end)))
            runtime.step(awake_since=now)

    def migrate(self) -> None:
        """Create or upgrade the tables now, all or nothing. Otherwise the first write does."""
        self._store.migrate()

    def export(self) -> Iterator[str]:
        """The deployment's whole state at one instant, as lines of JSON."""
        return export_lines(self._store)

    def restore(self, lines: Iterable[str]) -> dict[str, int]:
        """Fill an empty deployment from an export, all or nothing, and count what it held."""
        with self._store.write() as tx:
            return restore_lines(tx, lines)

    def workspace(self, folder: Deployment | None = None) -> "Workspace":
        """Where steps run, and what lets a `rhythms` that they call find this deployment."""
        from rhythms.actions import Workspace

        folder = folder or self.folder
        database = self._store.database
        url = f"sqlite:///{database.describe()}" if database.dialect is SQLITE else self._url
        variables = {"RHYTHMS_DB": url, "RHYTHMS_NAME": self.deployment}
        if folder is None:
            return Workspace(Path.cwd(), variables, self.timezone)
        variables["RHYTHMS_DEPLOYMENT_FOLDER"] = str(folder.folder)
        return Workspace(folder.folder, {**folder.variables, **variables}, folder.timezone)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self.start, loop=asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    def __repr__(self) -> str:
        return f"<Engine {self.deployment} on {self._store.database.describe()}>"

    @property
    def _store(self) -> Store:
        return self.context.store
