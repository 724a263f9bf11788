"""Keeps the engine's loops on time beside threads that compute in Python.

Each database call gives up the GIL, and gets it back only after the computing threads have had
their turns. Behind 16 of them, at Python's 5 ms a turn, one transaction takes over a second.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Seconds. A shorter interval makes the loops no quicker.
SHORT_SWITCH_INTERVAL = 0.0002


class _SwitchInterval:
    """The interpreter has one interval, which all the engines in a process share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._usual = sys.getswitchinterval()

    @contextmanager
    def shortened(self) -> Iterator[None]:
        """Have threads take short turns at the GIL until the last user has left this block."""
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._usual = sys.getswitchinterval()
                _set(min(self._usual, SHORT_SWITCH_INTERVAL))
        try:
            yield
        finally:
            with self._lock:
                if self._users == 1:
                    self._restore()
                self._users -= 1

    def reset_after_fork(self) -> None:
        """The threads that were using it do not exist in the child."""
        if self._users:
            self._restore()
        self._lock, self._users = threading.Lock(), 0

    def _restore(self) -> None:
        # A value that the program has set in the meantime is left alone.
        if abs(sys.getswitchinterval() - SHORT_SWITCH_INTERVAL) < 1e-9:
            _set(self._usual)


def _set(seconds: float) -> None:
    # Python rounds down to a microsecond, so a value that was read back could come out smaller.
    sys.setswitchinterval(seconds + 1e-7)


_interval = _SwitchInterval()
short_switch_interval = _interval.shortened
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_interval.reset_after_fork)
