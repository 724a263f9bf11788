"""Runs plain functions and workflows on a pool of threads."""

import threading
import time
from contextvars import Context
from queue import Empty, SimpleQueue

from rhythms.engine.invocation import invoke
from rhythms.engine.worker import ReceptorWorker

# Once this many threads are busy, only a receptor that has none gets one, so that a few busy
# receptors cannot keep all the others waiting.
SHARED_THREADS = 256
MAX_THREADS = 512
IDLE_SECONDS = 60.0
# Work that takes fewer seconds than this gains nothing from a second thread.
QUICK_SECONDS = 0.0002
# Quick work lets other threads run after this many deliveries.
YIELD_EVERY = 16


class ThreadExecutor:
    """A pool that grows with the work and shrinks when idle.

    Its threads are daemons: `ThreadPoolExecutor` would keep the interpreter from exiting for as
    long as one receptor is stuck.
    """

    default_width = 8

    def __init__(self) -> None:
        self._workers: SimpleQueue[ReceptorWorker | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._busy = 0
        self._closed = False
        # The workers that have deliveries and no thread, and why.
        self._starved: dict[ReceptorWorker, str] = {}

    def start_pending(self, worker: ReceptorWorker) -> None:
        quick = (worker.average_duration or 0) < QUICK_SECONDS
        if quick and not worker.all_running_longer_than(10 * QUICK_SECONDS):
            wanted = 1
        else:
            wanted = min(worker.width, len(worker.running) + len(worker.pending))
        while worker.threads < wanted and worker.pending:
            refusal = self._reserve_thread(MAX_THREADS if not worker.threads else SHARED_THREADS)
            if refusal is not None:
                if not worker.threads:
                    self._starved[worker] = refusal
                return
            self._starved.pop(worker, None)
            with worker.lock:
                worker.threads += 1
            self._workers.put(worker)

    def problem(self) -> str | None:
        for worker, reason in self._starved.copy().items():
            if worker.pending:
                return f'"{worker.receptor.name}" has deliveries that cannot start: {reason}'
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, 0
        for _ in range(idle):
            self._workers.put(None)

    def run_pending(self, worker: ReceptorWorker) -> None:
        """Run a worker's deliveries on this thread, until none is pending."""
        while (attempt := worker.take(ending_thread=True)) is not None:
            # The engine's loops need the interpreter lock briefly between statements, and would
            # wait 5 ms for it each time. Yielding it lets the database work while receptors do.
            yields = len(worker.pending) % YIELD_EVERY == YIELD_EVERY - 1
            if yields and (worker.average_duration or 0) < QUICK_SECONDS:
                time.sleep(0)
            worker.finish(attempt, Context().run(invoke, attempt))

    def _reserve_thread(self, limit: int) -> str | None:
        """Set a thread aside for the next worker in the queue, or say why there is none."""
        with self._lock:
            if self._busy >= limit:
                return f"all {limit} threads are in use"
            if self._idle:
                self._idle -= 1
            else:
                try:
                    threading.Thread(target=self._serve, name="rhythms-worker", daemon=True).start()
                except (RuntimeError, MemoryError) as error:
                    return f"no thread can be started ({error})"
            self._busy += 1
            return None

    def _serve(self) -> None:
        while (worker := self._next_worker()) is not None:
            self.run_pending(worker)
            del worker
            with self._lock:
                self._busy -= 1
                if self._closed:
                    return
                self._idle += 1

    def _next_worker(self) -> ReceptorWorker | None:
        while True:
            try:
                return self._workers.get(timeout=IDLE_SECONDS)
            except Empty:
                # If no thread is idle, this one has just been set aside for a worker.
                with self._lock:
                    if self._idle:
                        self._idle -= 1
                        return None
