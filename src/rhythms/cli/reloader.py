"""What `rhythms run` does beside the engine: reloading changed files, and pinging a monitor."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from rhythms.app.check import load_all, unset_variables
from rhythms.app.engine import Engine
from rhythms.model.errors import InvalidInput, RhythmsError
from rhythms.model.outcome import describe_error
from rhythms.model.secrets import keep_secret

log = logging.getLogger("rhythms")

LOOK_SECONDS = 0.5
# However many files there are, looking at them takes at most one part in this many of the time.
REST = 100
PING_TIMEOUT = 10.0

Chore = Callable[[], float]
"""Does one round, and returns the seconds until the next."""


@contextmanager
def chores() -> Iterator[Callable[[Chore], None]]:
    """Lends a function that repeats a chore on a thread of its own, until the block ends."""
    over = threading.Event()

    def repeat(chore: Chore) -> None:
        while not over.wait(chore()):
            pass

    try:
        yield lambda chore: threading.Thread(target=repeat, args=(chore,), daemon=True).start()
    finally:
        over.set()


def warn_of_unset_variables(engine: Engine) -> None:
    """Log each `${NAME}` that a step is going to miss."""
    for warning in unset_variables(engine, load_all(engine, templates=False)):
        log.warning("%s", warning)


class Reloader:
    """Reloads once the files have changed and then lain still. Make it before the boot.

    It looks instead of being notified, since that also sees a swapped link, a folder that is new,
    and a volume that is mounted from another machine.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loaded = self._seen = self._look()

    def __call__(self) -> float:
        began = time.thread_time()
        earlier, self._seen = self._seen, self._look()
        cost = time.thread_time() - began
        if self._seen == earlier != self._loaded and self._engine.running:
            log.info("reloading, as the files have changed", extra={"event": "reloading"})
            try:
                self._engine.reload()
            except RhythmsError as error:
                log.error("the reload failed, and is tried again shortly: %s", error)
                return 10 * LOOK_SECONDS
            self._loaded = self._seen
            warn_of_unset_variables(self._engine)
        return max(LOOK_SECONDS, cost * REST)

    def _look(self) -> set[tuple[object, ...]]:
        marks: set[tuple[object, ...]] = set()
        for file in _files_under(path for each in self._engine.origins for path in each.paths()):
            with suppress(OSError):
                found = file.stat()
                marks.add((file, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        return marks


def _files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        # A hidden folder is not read, and ".env" is often a virtual environment.
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
            yield path
        elif path.name != ".env":
            for folder, folders, files in os.walk(path):
                folders[:] = [name for name in folders if not name.startswith(".")]
                yield from (Path(folder, name) for name in files if not name.startswith("."))


class Pinger:
    """Requests a URL while the engine is healthy, so that the monitor there notices silence."""

    def __init__(self, engine: Engine, url: str, seconds: float) -> None:
        keep_secret(url)
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InvalidInput("--ping needs a whole URL, which starts with https:// or http://")
        self._engine = engine
        self._url = url
        self._seconds = seconds
        self._fault: str | None = None

    def __call__(self) -> float:
        problems = self._engine.health().problems
        fault = f"no ping is sent while unhealthy: {problems[0]}" if problems else self._ping()
        if fault != self._fault:
            log.warning("%s", fault or "pings are getting through again")
        self._fault = fault
        return self._seconds

    def _ping(self) -> str | None:
        import httpx2

        try:
            with httpx2.stream("GET", self._url, timeout=PING_TIMEOUT) as reply:
                return None if reply.is_success else f"the ping was answered {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            return f"the ping failed: {describe_error(error)}"
