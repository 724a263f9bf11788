"""Waits for calls to end, in any process, whether or not its engine is running."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress

from rhythms.engine.supervisor import Loop, Supervisor
from rhythms.model.errors import RhythmsError
from rhythms.store.calls import CallRow
from rhythms.store.store import Store
from rhythms.store.wake import Wake

# Seconds between looks if nothing wakes it, and for which it stays up with nobody waiting.
POLL_INTERVAL = 1.0
IDLE_TIMEOUT = 30.0

# It is given the call once that has ended, or None if history no longer has it.
Outcome = Future[CallRow | None]


class ResultWatcher:
    """One thread listens for calls that end, and another reads all that are awaited at once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.process = os.getpid()
        self._waiting: dict[Outcome, str] = {}
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._stopped.set()
        self._used_at = 0.0
        # Rises whenever a call may have ended.
        self.wakes = 0

    @contextmanager
    def watching(self, call_id: str, wakes: int) -> Iterator[Outcome]:
        """A future for the end of a call. `wakes` was read before the call was seen to be open."""
        outcome: Outcome = Future()
        with self._lock:
            if self._stopped.is_set():
                self._start()
            self._waiting[outcome] = call_id
        if wakes != self.wakes:
            self._woken.set()
        self.store.database.expect_change()
        try:
            yield outcome
        finally:
            with self._lock:
                del self._waiting[outcome]
                self._used_at = time.monotonic()

    def stop(self) -> None:
        """End the threads, unless somebody is waiting."""
        with self._lock:
            if not self._waiting and not self._stopped.is_set():
                self._end()

    def _start(self) -> None:
        stopped = self._stopped = threading.Event()
        self.store.listeners.append(self._wake)
        self.wakes += 1

        def listen() -> float:
            self.store.database.listen(self._wake, stopped)
            return 0

        reader = Loop("result reader", self._read, self._woken, stopped)
        listener = Loop("result listener", listen, stopped, stopped, essential=False)
        Supervisor(self.store.clock).start([reader, listener])
        if reader.thread is None:
            # Nothing would restart it, and every wait in this process would then last for ever.
            self._end()
            raise RhythmsError(f"cannot wait for a result, as no thread can start: {reader.error}")

    def _end(self) -> None:
        self._stopped.set()
        self.store.listeners.remove(self._wake)
        self._woken.set()

    def _wake(self, wakes: Wake) -> None:
        if wakes & Wake.RESULT:
            self.wakes += 1
            if self._waiting:
                self._woken.set()

    def _read(self) -> float:
        self._woken.clear()
        with self._lock:
            waiting = {each: call for each, call in self._waiting.items() if not each.done()}
        if waiting:
            with self.store.read() as tx:
                found = tx.calls.get(set(waiting.values()))
            for outcome, call_id in waiting.items():
                if (call := found.get(call_id)) is None or call.ended_at is not None:
                    # A coroutine that has stopped waiting has cancelled its future.
                    with suppress(InvalidStateError):
                        outcome.set_result(call)
        elif time.monotonic() - self._used_at > IDLE_TIMEOUT:
            self.stop()
        return POLL_INTERVAL
