"""A SIGTERM handler that forks do not inherit.

`multiprocessing.Pool` ends its workers with SIGTERM, and waits for ever for one that handles it.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# What handled SIGTERM before each handler of ours.
_replaced: list[Any] = []
_forking = threading.local()


@contextmanager
def handling_sigterm(handler: Callable[[int, Any], object]) -> Iterator[None]:
    """Have `handler` take SIGTERM, in this process alone. Only the main thread may call it."""
    _replaced.append(previous := signal.signal(signal.SIGTERM, handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        del _replaced[-1:]


def _block() -> None:
    # A SIGTERM that reached the fork before its handler was restored would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _restore_in_fork() -> None:
    if _replaced:
        signal.signal(signal.SIGTERM, _replaced[0])
        _replaced.clear()
    _unblock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_restore_in_fork)
