"""Runs a step's process within the engine's limits, and under the step's timeout.

A lack of descriptors or processes is no fault of the step's. It waits, and spends neither an
attempt nor its timeout.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from rhythms.actions.action import Context
from rhythms.actions.process import GRACE, SHORTAGES, Ending, Process, Stopped, run_process
from rhythms.model.attempt import EngineAttempt, TimedOut
from rhythms.model.receptor import Interrupted, Snooze

# Windows lacks it. It is not left until it is needed, since an import takes a descriptor.
with suppress(ImportError):
    import resource

T = TypeVar("T")

MAX_COMMANDS = 512
# A command holds up to four descriptors and counts as four processes, with its guard and two
# threads. At one for every eight that are allowed, half is left to the rest of the program.
LIMIT_PER_COMMAND = 8
# Seconds between tries, and between checks that a waiting step is still wanted.
WAIT_INTERVAL = 0.25


def command_limit() -> int:
    """How many commands may run at once, by this process's limits on open files and processes."""
    limits = (
        resource.getrlimit(each)[0] for each in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
    )
    allowed = (limit // LIMIT_PER_COMMAND for limit in limits if limit != resource.RLIM_INFINITY)
    return max(min([MAX_COMMANDS, *allowed]), 1)


class _Slots:
    """Counts the commands that are running. The limits are the process's, so engines share it."""

    def __init__(self) -> None:
        self.released = 0
        self._running = 0
        self._changed = threading.Condition()

    def acquire(self, seconds: float) -> bool:
        with self._changed:
            if free := self._changed.wait_for(lambda: self._running < command_limit(), seconds):
                self._running += 1
            return free

    def release(self) -> None:
        with self._changed:
            self._running -= 1
            self.released += 1
            self._changed.notify()


_slots = _Slots()


@contextmanager
def command_slot(attempt: EngineAttempt) -> Iterator[None]:
    """Wait until one more command may run, and count the block as that command."""
    acquired = _slots.acquire(0)
    while not acquired:
        # A queue that moves is healthy, so the wait counts afresh whenever a command ends.
        released = _slots.released
        limit = f'{command_limit()} are running, which is the limit (see "ulimit -n")'
        with attempt.blocked(f"cannot start a command: {limit}"):
            while not acquired and released == _slots.released:
                _raise_if_stopping(attempt)
                acquired = _slots.acquire(WAIT_INTERVAL)
    try:
        yield
    finally:
        _slots.release()


def retry_on_shortage(attempt: EngineAttempt, work: Callable[[], T]) -> T:
    """Call `work` until it does not fail for lack of descriptors, processes or memory."""
    since = None
    while True:
        try:
            return work()
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
            reason = f"cannot start a command: {error.strerror}"
        with attempt.blocked(reason, since) as since:
            attempt.stopping.wait(WAIT_INTERVAL)
        _raise_if_stopping(attempt)


def run_for_step(
    process: Process,
    context: Context,
    timeout: float | None,
    runner: Callable[[Process], Ending] = run_process,
) -> Ending:
    """Run `process` in a `command_slot` that the caller holds. A timeout is the ending's fault."""
    attempt = context.attempt

    def run() -> Ending:
        with attempt.time_limit(timeout, context.step, grace=GRACE + 1):
            return runner(replace(process, should_stop=attempt.stopping.is_set))

    try:
        return retry_on_shortage(attempt, run)
    except TimedOut as error:
        printed = error.__cause__.ending if isinstance(error.__cause__, Stopped) else Ending()
        return replace(printed, fault=str(error))


def _raise_if_stopping(attempt: EngineAttempt) -> None:
    if attempt.stopping.is_set():
        raise Interrupted
    if attempt.draining:
        # The command has not started, so it is left to the next engine.
        raise Snooze(0)
