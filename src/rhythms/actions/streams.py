"""The pipes to a child process: its input, and a bounded part of its output."""

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO

from rhythms.model.limits import CUT_MARK, MEBIBYTE
from rhythms.model.output import Stream

STDERR_BYTES = 64 * 1024
_POLL = 0.05


# Is given each piece of output as it is read.
Listener = Callable[[Stream, bytes], None]


class Capture:
    """Up to `limit` bytes of a stream: its start, and its end, where a failure's cause is."""

    def __init__(self, limit: int) -> None:
        self.cut = False
        self.last_read_at = 0
        self._start = bytearray()
        self._end = bytearray()
        self._start_limit = limit // 4
        self._end_limit = limit - self._start_limit

    def add(self, data: bytes) -> None:
        self.last_read_at = time.perf_counter_ns()
        room = self._start_limit - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if len(self._end) > self._end_limit:
            del self._end[: -self._end_limit]
            self.cut = True

    def text(self) -> str:
        mark = CUT_MARK.encode() if self.cut else b""
        return (self._start + mark + self._end).decode(errors="surrogateescape")


class Streams:
    """Feeds a child's input and keeps a bounded part of its output, and waits for neither."""

    def __init__(
        self, child: subprocess.Popen[bytes], stdin: bytes, stdout_limit: int, listener: Listener
    ) -> None:
        self.stdout = Capture(stdout_limit)
        self.stderr = Capture(STDERR_BYTES)
        self._listener = listener
        self._child = child
        self._unsent = memoryview(stdin)
        # Unlike epoll, this needs no descriptor, so it cannot fail once the child is running.
        self._selector = selectors.PollSelector()
        for pipe, event, move in (
            (child.stdin, selectors.EVENT_WRITE, self._feed),
            (child.stdout, selectors.EVENT_READ, partial(self._read, Stream.STDOUT, self.stdout)),
            (child.stderr, selectors.EVENT_READ, partial(self._read, Stream.STDERR, self.stderr)),
        ):
            assert pipe is not None
            os.set_blocking(pipe.fileno(), False)
            self._selector.register(pipe, event, (pipe, move))

    @property
    def open(self) -> bool:
        return bool(self._selector.get_map())

    def wait(self) -> None:
        """Wait briefly for output or for the exit."""
        if not self.open:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_POLL)
            return
        for key, _ in self._selector.select(_POLL):
            pipe, move = key.data
            if not move(key.fd):
                self._selector.unregister(pipe)
                pipe.close()

    def finish(self, seconds: float) -> None:
        """Read what is left. A background process may hold the pipes open for ever."""
        until = time.monotonic() + seconds
        while self.open:
            self.wait()
            if time.monotonic() > until:
                return

    def release(self) -> None:
        """Discard from now on what a background process prints: a closed pipe would kill it."""
        for key in list(self._selector.get_map().values()):
            pipe, _ = key.data
            if key.events == selectors.EVENT_READ:
                reader = threading.Thread(
                    target=_discard, args=(pipe,), name="rhythms-discard", daemon=True
                )
                # The command has run, so a lack of threads must not fail it.
                with suppress(RuntimeError):
                    reader.start()
                    continue
            pipe.close()
        self._selector.close()

    def _read(self, stream: Stream, capture: Capture, descriptor: int) -> bool:
        if data := os.read(descriptor, MEBIBYTE):
            capture.add(data)
            self._listener(stream, data)
        return bool(data)

    def _feed(self, descriptor: int) -> bool:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BrokenPipeError:
            return False
        return bool(self._unsent)


def _discard(pipe: IO[bytes]) -> None:
    os.set_blocking(pipe.fileno(), True)
    with pipe:
        while pipe.read(STDERR_BYTES):
            pass
