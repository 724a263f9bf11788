"""A lock that is taken in turn."""

import threading
from collections import deque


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
            place = thread, threading.Lock()
            place[1].acquire()
            self._waiting.append(place)
        try:
            place[1].acquire(timeout=timeout)
        except BaseException:
            if self._settle(place):
                self.release()
            raise
        return self._settle(place)

    def is_held_by_this_thread(self) -> bool:
        return self._owner == threading.get_ident()

    def release(self) -> None:
        """Hand the lock to the next in line."""
        with self._guard:
            if self.depth > 1:
                self.depth -= 1
            elif self._waiting:
                self._owner, call = self._waiting.popleft()
                call.release()
            else:
                self._owner, self.depth = None, 0

    def _settle(self, place: tuple[int, threading.Lock]) -> bool:
        with self._guard:
            if self._owner != place[0]:
                self._waiting.remove(place)
            return self._owner == place[0]
