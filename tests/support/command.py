"""Calls the `rhythms` command, in this process or as a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

from rhythms.cli import invoke
from tests.support.waiting import wait_until

RHYTHMS = [sys.executable, "-m", "rhythms"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """The output with its columns and wrapping flattened."""
        return " ".join(self.out.split())


def call(capsys, *argv, engine=None):
    status = invoke([str(each) for each in argv], engine=engine)
    return Result(status, *capsys.readouterr())


class Running:
    def __init__(self, process, file):
        self.process = process
        self._file = file

    @property
    def log(self):
        return self._file.read_text()

    def wait_for(self, text, times=1):
        def seen():
            ended = self.process.poll() is not None
            found = self.log.count(text) >= times
            assert found or not ended, self.log
            return found

        wait_until(seen, 30)


@contextmanager
def running(file, *argv, prefix=(), **options):
    """The command in the background, with all that it prints in `file`."""
    with file.open("w") as stream:
        process = subprocess.Popen(
            [*prefix, *RHYTHMS, *map(os.fspath, argv)], stdout=stream, stderr=stream, **options
        )
    try:
        yield Running(process, file)
    finally:
        process.kill()
        process.wait()
