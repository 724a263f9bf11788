"""The supervisor: runs the engine's loops on threads, and knows when one is not working."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rhythms.model.clock import SECOND, Clock
from rhythms.model.errors import DatabaseError
from rhythms.model.formats import span
from rhythms.model.outcome import describe_error

log = logging.getLogger("rhythms")

# Seconds after an error before a loop tries again.
RETRY_INTERVAL = 0.5
# Seconds that one round of a loop may take before the loop counts as stalled.
STALLED_AFTER = 30.0


@dataclass(eq=False)
class Loop:
    """Calls `work`, which returns how many seconds to wait for `wake`, until `until` is set."""

    name: str
    work: Callable[[], float]
    wake: threading.Event
    until: threading.Event
    # Whether due work depends on it. Otherwise its errors are logged, and are not ill health.
    essential: bool = True
    thread: threading.Thread | None = None
    error: str | None = None
    # When the round that it is in began, on the `elapsed` scale.
    round_began: float | None = None


class Supervisor:
    """A loop that raises tries again, and one whose thread has died is restarted."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._loops: list[Loop] = []
        self._lock = threading.Lock()

    def start(self, loops: Iterable[Loop]) -> None:
        self._loops += loops
        self.restart_dead()

    def restart_dead(self) -> None:
        """Give a thread to each loop that should have one."""
        with self._lock:
            for loop in self._loops:
                if loop.until.is_set() or (loop.thread is not None and loop.thread.is_alive()):
                    continue
                name = f"rhythms-{loop.name.replace(' ', '-')}"
                thread = threading.Thread(target=self._run, args=(loop,), name=name, daemon=True)
                try:
                    thread.start()
                except (RuntimeError, MemoryError) as error:
                    self._note_error(loop, error)
                else:
                    loop.thread = thread

    def problems(self) -> list[str]:
        """The essential loops whose last round failed, or whose present round does not end."""
        problems, now = [], self._clock.elapsed()
        for loop in self._loops:
            error, began = loop.error, loop.round_began
            if loop.essential and error is not None:
                problems.append(error)
            if loop.essential and began is not None and now - began > STALLED_AFTER:
                problems.append(
                    f"the {loop.name} has stalled for {span(int((now - began) * SECOND))}"
                )
        return problems

    def join(self, seconds: float) -> None:
        """Wait up to so long for each essential loop that has been told to end."""
        for loop in self._loops:
            thread = loop.thread
            if loop.until.is_set() and thread not in (None, threading.current_thread()):
                assert thread is not None
                loop.wake.set()
                thread.join(seconds if loop.essential else 0.01)

    def _run(self, loop: Loop) -> None:
        try:
            while not loop.until.is_set():
                self._round(loop)
        except BaseException as error:
            loop.error = f"the {loop.name} died: {describe_error(error)}"
            log.exception("%s; restarting it", loop.error)

    def _round(self, loop: Loop) -> None:
        loop.round_began = self._clock.elapsed()
        try:
            wait = loop.work()
        except Exception as error:
            loop.round_began = None
            if not loop.until.is_set():
                self._note_error(loop, error)
            loop.until.wait(RETRY_INTERVAL)
            return
        had_error, loop.error, loop.round_began = loop.error, None, None
        if had_error and not any(each.error for each in self._loops if each.essential):
            log.warning("the engine is working again")
        if wait > 0 and not loop.until.is_set():
            loop.wake.wait(wait)

    def _note_error(self, loop: Loop, error: BaseException) -> None:
        expected = isinstance(error, DatabaseError)
        text = f"the database: {error}" if expected else f"the {loop.name}: {describe_error(error)}"
        if all(each.error != text for each in self._loops):
            log.error("%s; trying again", text, exc_info=None if expected else error)
        loop.error = text
