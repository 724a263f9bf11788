"""Runs one process to its end, in a process group of its own, and captures what it prints."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from rhythms.actions.descendants import descendant_groups
from rhythms.model.formats import timed_out
from rhythms.model.limits import CUT_MARK, MEBIBYTE, OUTPUT_BYTES
from rhythms.model.receptor import Interrupted

STDERR_BYTES = 64 * 1024
# Seconds from SIGTERM to SIGKILL.
GRACE = 3.0
# Seconds for which output is still read after the exit, for `> >(tee log)` and its like.
LINGER = 0.2
QUOTED_LINES = 3
QUOTED_LENGTH = 300
_POLL = 0.05

# Reads a process group's id and waits. If its input ends with no second line, the engine has died.
_GUARD = 'read group && ! read ended && kill -s KILL -- "-$group"'


class Account(NamedTuple):
    """A user of this host."""

    name: str
    uid: int
    gid: int
    home: str


@dataclass(frozen=True, slots=True)
class Process:
    """A program to run. No shell reads `argv`, and `env` is its whole environment."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(repr=False, hash=False)
    _: KW_ONLY
    stdin: bytes = b""
    timeout: float | None = None
    user: Account | None = None
    interrupted: threading.Event = field(default_factory=threading.Event)
    stdout_limit: int = OUTPUT_BYTES


@dataclass(frozen=True, slots=True)
class Ending:
    """How a process ended. Nothing in it is redacted yet.

    `fault` is None after an exit with status 0. A stream that passed its limit has `CUT_MARK` in
    place of its middle, which `cut` says of `stdout`. A byte that is not UTF-8 is a lone surrogate.
    `ends_on_stdout` says that `stdout` was the stream that the process wrote to last.
    """

    fault: str | None = None
    stdout: str = ""
    stderr: str = ""
    cut: bool = False
    stderr_cut: bool = False
    ends_on_stdout: bool = False


def run_process(process: Process) -> Ending:
    """Run `process`. Raises `Interrupted`, once the whole group has ended, if it is told to."""
    with _guard() as guard:
        try:
            child = _start(process)
        except (OSError, ValueError) as error:
            return Ending(_not_started(process, error))
        streams = _Streams(child, process)
        try:
            with suppress(OSError):
                guard.write(b"%d\n" % child.pid)
            fault = _supervise(child, streams, process)
        except BaseException:
            _stop(child, streams)
            raise
        finally:
            streams.release()
            with suppress(OSError):
                guard.write(b"ended\n")
    return Ending(
        fault=fault,
        stdout=streams.stdout.text(),
        stderr=streams.stderr.text(),
        cut=streams.stdout.cut,
        stderr_cut=streams.stderr.cut,
        ends_on_stdout=streams.stdout.last_read_at > streams.stderr.last_read_at,
    )


@contextmanager
def _guard() -> Iterator[IO[bytes]]:
    # Without it a command would outlive a killed engine, and overlap the attempt that replaces it.
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    ) as guard:
        assert guard.stdin is not None
        yield guard.stdin


def _start(process: Process) -> subprocess.Popen[bytes]:
    identity: dict[str, Any] = {}
    if user := process.user:
        groups = os.getgrouplist(user.name, user.gid)
        identity = {"user": user.uid, "group": user.gid, "extra_groups": groups}
    # A session of its own also keeps a terminal's Ctrl-C from the command while the engine drains.
    return subprocess.Popen(
        process.argv,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=process.cwd,
        env=process.env,
        start_new_session=True,
        **identity,
    )


def _not_started(process: Process, error: OSError | ValueError) -> str:
    if not os.path.isdir(process.cwd):  # noqa: PTH112 - Path.is_dir raises on some bad names
        return f'the folder "{process.cwd}" does not exist; create it, or change cwd'
    program = process.argv[0]
    if isinstance(error, FileNotFoundError):
        return f'"{program}" was not found; install it, or write its path, as in "./backup.sh"'
    return f'"{program}" cannot be started: {getattr(error, "strerror", None) or error}'


def _supervise(child: subprocess.Popen[bytes], streams: "_Streams", process: Process) -> str | None:
    began = time.monotonic()
    while (status := child.poll()) is None:
        if process.interrupted.is_set():
            raise Interrupted
        if process.timeout is not None and time.monotonic() - began > process.timeout:
            _stop(child, streams)
            return timed_out(process.timeout)
        streams.wait()
    streams.finish(LINGER)
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None


def with_last_lines(fault: str, *streams: str) -> str:
    """`fault` and the last lines of each stream, on one line. The very last is often vague."""
    quoted = " | ".join(line for printed in streams for line in _last_lines(printed))
    return f"{fault}: {quoted}" if quoted else fault


def _last_lines(printed: str) -> list[str]:
    lines = [line for line in printed.splitlines() if line.strip()]
    # An indented line is a detail of another, such as a frame of a traceback.
    main = [line for line in lines if not line.startswith((" ", "\t", "Traceback ("))] or lines
    return [_shortened(line.strip()) for line in main[-QUOTED_LINES:]]


def _shortened(line: str) -> str:
    if len(line) <= QUOTED_LENGTH:
        return line
    return f"{line[: QUOTED_LENGTH // 2]} [...] {line[-QUOTED_LENGTH // 2 :]}"


def _stop(child: subprocess.Popen[bytes], streams: "_Streams") -> None:
    groups = {child.pid}

    def send(number: int) -> None:
        # A process whose parent has died cannot be traced, so those found earlier are kept.
        groups.update(descendant_groups(child.pid))
        for group in groups:
            # macOS answers EPERM for a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)

    send(signal.SIGTERM)
    until = time.monotonic() + GRACE
    while (child.poll() is None or streams.open) and time.monotonic() < until:
        streams.wait()
    send(signal.SIGKILL)
    child.wait()
    streams.finish(LINGER)


class _Capture:
    """Up to `limit` bytes of a stream: its start, and its end, where a failure's cause is."""

    def __init__(self, limit: int) -> None:
        self.cut = False
        self.last_read_at = 0
        self._start = bytearray()
        self._end = bytearray()
        self._start_limit = limit // 4
        self._end_limit = limit - self._start_limit

    def read(self, descriptor: int) -> bool:
        """Take what has arrived, and say whether the stream is still open."""
        data = os.read(descriptor, MEBIBYTE)
        if data:
            self.last_read_at = time.perf_counter_ns()
        room = self._start_limit - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if len(self._end) > self._end_limit:
            del self._end[: -self._end_limit]
            self.cut = True
        return bool(data)

    def text(self) -> str:
        mark = CUT_MARK.encode() if self.cut else b""
        return (self._start + mark + self._end).decode(errors="surrogateescape")


class _Streams:
    """Feeds a child's input and keeps a bounded part of its output, without ever blocking."""

    def __init__(self, child: subprocess.Popen[bytes], process: Process) -> None:
        self.stdout = _Capture(process.stdout_limit)
        self.stderr = _Capture(STDERR_BYTES)
        self._child = child
        self._unsent = memoryview(process.stdin)
        self._selector = selectors.DefaultSelector()
        for pipe, event, move in (
            (child.stdin, selectors.EVENT_WRITE, self._feed),
            (child.stdout, selectors.EVENT_READ, self.stdout.read),
            (child.stderr, selectors.EVENT_READ, self.stderr.read),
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
                threading.Thread(
                    target=_discard, args=(pipe,), name="rhythms-discard", daemon=True
                ).start()
            else:
                pipe.close()
        self._selector.close()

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
