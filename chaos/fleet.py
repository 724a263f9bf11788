"""The replicas' processes, restarted as a service manager would restart them."""

import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from chaos.ledger import (
    POISONED,
    READY,
    UNHEALTHY,
    Freeze,
    Life,
    now,
    read_calls,
    read_claims,
    read_instants,
)
from chaos.replica import NO_DATABASE

ROOT = Path(__file__).parent.parent


class Replica:
    """One process, and what has been done to it."""

    def __init__(self, arguments: list[str], log: Path) -> None:
        with log.open("a") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "chaos.replica", *arguments],
                cwd=ROOT,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self.frozen_at: int | None = None
        self.ready = False
        self.leaving = False
        self._killed_at: int | None = None
        self._freezes: list[Freeze] = []
        self._lines: list[str] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                self._lines.append(line)
                if line.strip() == READY:
                    self.ready = True

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        if self.alive:
            self._killed_at, self.leaving = now(), True
            self.process.kill()
            self.process.wait()

    def terminate(self) -> None:
        if not self.leaving:
            self.leaving = True
            self.process.terminate()

    def freeze(self) -> None:
        self.frozen_at = now()
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        assert self.frozen_at is not None
        self.process.send_signal(signal.SIGCONT)
        self._freezes.append(Freeze(self.frozen_at, now()))
        self.frozen_at = None

    def limit(self, kind: int, soft: int | None) -> None:
        """Lower one of its resource limits, or with None put it back."""
        usual, hard = resource.getrlimit(kind)
        if self.alive:
            with suppress(ProcessLookupError):
                resource.prlimit(self.process.pid, kind, (usual if soft is None else soft, hard))

    def life(self) -> Life:
        """What it did, once it has exited."""
        self._reader.join()
        killed_at = next(iter(read_instants(self._lines, POISONED)), self._killed_at)
        unhealthy_at = read_instants(self._lines, UNHEALTHY)
        return Life(
            read_calls(self._lines),
            self._freezes,
            killed_at,
            unhealthy_at,
            read_claims(self._lines),
        )

    def complaint(self) -> str | None:
        """What was wrong with its exit. One that is told to stop while it boots just dies."""
        status = self.process.returncode
        expected = [0] if self.leaving else []
        expected += [] if self.ready else [NO_DATABASE, -signal.SIGTERM]
        if status in expected or self.life().killed_at is not None:
            return None
        return f"process {self.process.pid} exited with status {status}"


class Fleet:
    """Keeps `size` replicas up, besides those that are finishing their work after a SIGTERM."""

    def __init__(self, size: int, arguments: list[str], folder: Path) -> None:
        self.everyone: list[Replica] = []
        self._size = size
        self._arguments = arguments
        self._folder = folder
        self._file_size: int | None = None

    def serving(self) -> list[Replica]:
        return [each for each in self.everyone if each.alive and not each.leaving]

    def replenish(self) -> None:
        while len(self.serving()) < self._size:
            log = self._folder / f"replica-{len(self.everyone)}.log"
            self.everyone.append(Replica(self._arguments, log))
            if self._file_size is not None:
                self.limit_files(self._file_size)

    def limit_files(self, size: int | None) -> None:
        """Let no replica write past `size` bytes of any file, or with None lift that."""
        self._file_size = size
        for each in self.everyone:
            each.limit(resource.RLIMIT_FSIZE, size)

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, *_: object) -> None:
        for each in self.everyone:
            each.kill()
