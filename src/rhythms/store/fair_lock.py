"""A lock and a semaphore that serve threads in order of arrival."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class FairLock:
    """A re-entrant lock that goes to whoever has waited longest.

    An ordinary lock lets the thread that released it take it straight back, so a loop that fires
    a million ticks would keep the one that delivers them waiting until it was done.
    """

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._waiting: deque[tuple[int, threading.Lock]] = deque()
        self._owner: int | None = None
        self.depth = 0

    def acquire(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for this thread's turn, and say whether it came."""
        thread = threading.get_ident()
        with self._guard:
            if self._owner in (None, thread):
                self._owner = thread
                self.depth += 1
                return True
            waiter = thread, threading.Lock()
            waiter[1].acquire()
            self._waiting.append(waiter)
        try:
            waiter[1].acquire(timeout=timeout)
        except BaseException:
            if self._stop_waiting(waiter):
                self.release()
            raise
        return self._stop_waiting(waiter)

    def is_held_by_this_thread(self) -> bool:
        return self._owner == threading.get_ident()

    def release(self) -> None:
        """Hand the lock to the next in line."""
        with self._guard:
            if self.depth > 1:
                self.depth -= 1
            elif self._waiting:
                self._owner, wakeup = self._waiting.popleft()
                wakeup.release()
            else:
                self._owner, self.depth = None, 0

    def _stop_waiting(self, waiter: tuple[int, threading.Lock]) -> bool:
        with self._guard:
            if self._owner != waiter[0]:
                self._waiting.remove(waiter)
            return self._owner == waiter[0]


class FairSemaphore:
    """Lets `size` threads in at once. A busy thread cannot overtake one that waits."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._guard = threading.Lock()
        # The first `size` hold the semaphore, and the rest wait.
        self._queue: list[threading.Lock] = []

    @contextmanager
    def held(self) -> Iterator[None]:
        wakeup = threading.Lock()
        wakeup.acquire()
        try:
            with self._guard:
                self._queue.append(wakeup)
                must_wait = len(self._queue) > self._size
            if must_wait:
                wakeup.acquire()
            yield
        finally:
            with self._guard:
                position = self._queue.index(wakeup)
                del self._queue[position]
                if position < self._size <= len(self._queue):
                    self._queue[self._size - 1].release()
