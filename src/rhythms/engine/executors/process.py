"""Runs functions in child processes, which use other cores and can be killed."""

import os
from contextvars import Context

from rhythms.engine.executors.child_pool import ChildPool
from rhythms.engine.executors.thread import ThreadExecutor
from rhythms.engine.invocation import invoke_in_child
from rhythms.engine.worker import ReceptorWorker
from rhythms.model.clock import HOUR, SECOND, Clock
from rhythms.model.formats import span
from rhythms.model.importable import Importable

# Work that has waited this long for a child, while none came free, is ill health.
WAITING_LIMIT = HOUR


class ProcessExecutor(ThreadExecutor):
    """A thread waits for each child. All receptors and `call` steps share the children."""

    def __init__(self, clock: Clock, size: int | None, setup: Importable | None) -> None:
        super().__init__()
        self.default_width = size or _usable_cores()
        self.pool = ChildPool(self.default_width, setup)
        self._clock = clock
        # Who was first in line for a child at the last look, and since when.
        self._first_in_line: object | None = None
        self._waiting_since = 0.0

    def problem(self) -> str | None:
        first, now = self.pool.first_in_line, self._clock.elapsed()
        if first is None or first is not self._first_in_line:
            self._first_in_line, self._waiting_since = first, now
        if (waited := int((now - self._waiting_since) * SECOND)) >= WAITING_LIMIT:
            return (
                f"work has waited {span(waited)} for a child process; "
                "allow more processes, or give the work that holds them a timeout"
            )
        errors = (child.start_error for child in self.pool.children)
        return next(filter(None, errors), None) or super().problem()

    def close(self) -> None:
        super().close()
        self.pool.close()

    def run_pending(self, worker: ReceptorWorker) -> None:
        while True:
            # The child comes first, so that waiting for it spends no timeout.
            with self.pool.borrow() as child:
                if (attempt := worker.take(ending_thread=True)) is None:
                    return
                ending = Context().run(invoke_in_child, attempt, child.call)
            worker.finish(attempt, ending)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
