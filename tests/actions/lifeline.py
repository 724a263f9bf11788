"""Tells, without polling, when a command has begun and when all its processes have ended."""

import os
import select

PATIENCE = 20


class Lifeline:
    """A named pipe that a shell opens with `hold`, and that all its children inherit."""

    def __init__(self, folder):
        self._path = folder / "lifeline"
        self.hold = f"exec 9> {self._path}; echo >&9"

    def __enter__(self):
        os.mkfifo(self._path)
        self._reader = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        return self

    def __exit__(self, *error):
        os.close(self._reader)

    def wait_until_held(self):
        assert self._read() == b"\n"

    def all_ended(self):
        while data := self._read():
            pass
        return data == b""

    def _read(self):
        ready, _, _ = select.select([self._reader], [], [], PATIENCE)
        return os.read(self._reader, 1) if ready else None
