"""Running in the foreground: what the operating system's signals mean to an engine."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Self

from rhythms.engine.sigterm import handling_sigterm
from rhythms.model.errors import RhythmsError

log = logging.getLogger("rhythms")

# A wrapper such as `timeout` signals its child and then its group, so one stop can arrive twice.
DUPLICATE_SECONDS = 0.2

_STOPPED = 0
_FROM_THE_TERMINAL = [getattr(signal, n) for n in ("SIGINT", "SIGHUP") if hasattr(signal, n)]


class Foreground:
    """Holds its thread until the engine has stopped. On the main thread it takes signals."""

    def __init__(self, stop: Callable[..., object], reload: Callable[[], object]) -> None:
        self._stop = stop
        self._reload = reload
        # Of all the queues and events, only this one may be used from a signal handler.
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers.enter_context(handling_sigterm(self._receive))
            # A fork keeps these, so that a Ctrl-C leaves it to finish its part of the work.
            for number in _FROM_THE_TERMINAL:
                self._handlers.callback(signal.signal, number, signal.signal(number, self._receive))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._handlers:
            if kind is not None:
                self._stop()

    def stopped(self) -> None:
        """Let `wait` return."""
        self._signals.put(_STOPPED)

    def wait(self) -> None:
        """Handle signals until the engine has stopped."""
        first, first_at = None, 0.0
        while (number := self._next()) != _STOPPED:
            if number not in (signal.SIGTERM, signal.SIGINT):
                self._try_reload()
            elif first is None:
                log.info("stopping once the work under way has ended; signal again to interrupt it")
                first, first_at = number, time.monotonic()
                threading.Thread(target=self._stop, daemon=True).start()
            elif number != first or time.monotonic() - first_at > DUPLICATE_SECONDS:
                log.warning("interrupting the work under way")
                self._stop(0)

    def _receive(self, number: int, _frame: object) -> None:
        self._signals.put(number)

    def _next(self) -> int:
        # A signal that the kernel hands to another thread is noticed only when this one wakes.
        while True:
            with suppress(Empty):
                return self._signals.get(timeout=0.25)

    def _try_reload(self) -> None:
        try:
            self._reload()
        except RhythmsError as error:
            log.error("the reload failed, and all stays as it was: %s", error)
