"""Runs attempts one after another, for a test whose code shares one connection with the engine."""

import time
from dataclasses import dataclass

from rhythms.engine.worker import Executor, ReceptorWorker

POLL_SECONDS = 0.0005


@dataclass
class SerialExecutor:
    """Unlike the others it blocks, so that the engine leaves the connection alone meanwhile."""

    inner: Executor
    default_width: int = 1

    def start_pending(self, worker: ReceptorWorker) -> None:
        attempts = list(worker.pending)
        worker.pending.clear()
        for attempt in attempts:
            worker.pending.append(attempt)
            while worker.busy:
                if worker.pending:
                    self.inner.start_pending(worker)
                time.sleep(POLL_SECONDS)

    def problem(self) -> str | None:
        return self.inner.problem()

    def close(self) -> None:
        self.inner.close()
