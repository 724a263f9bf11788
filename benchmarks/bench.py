"""Running trials: each in a process of its own, on a new database at its stock settings."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks.redis_server import redis_server
from benchmarks.trials.timing import PATIENCE, TOO_LATE
from tests.support.postgres import Postgres

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
REPEATS = 3
LONGEST_TRIAL = 1_800


class Runs(list[dict[str, float]]):
    """The figures of each run of one trial. It is empty if the trial failed."""

    def of(self, figure: str) -> list[float]:
        return [run[figure] for run in self]

    def median(self, figure: str) -> float | None:
        return median(self.of(figure)) if self else None


class Bench(ExitStack):
    """What was asked for, and the servers and folders that last as long as the whole run."""

    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options = options
        self.databases = [each for each in DATABASES if each in options.databases]
        self.failed = False
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rhythms-bench-")))
        self._servers: dict[bool, Postgres] = {}

    def size(self, stated: int) -> int:
        return max(1, round(stated * self.options.scale))

    def repeats(self, usual: int = REPEATS) -> int:
        return self.options.repeats or usual

    def measure(
        self, trial: str, database: str, repeats: int = REPEATS, slow: bool = False, **given: Any
    ) -> Runs:
        """Repeat a trial. One that is not ready by its due instant gets a longer lead."""
        runs, patience = Runs(), 1
        while len(runs) < self.repeats(repeats):
            with self.database(database, slow) as url:
                run = self.run(trial, url, slow, patience, **given)
            if run is None:
                patience *= 2
            elif not run:
                return run
            else:
                runs += run
        return runs

    def run(
        self, trial: str, url: str, slow: bool = False, patience: int = 0, **given: Any
    ) -> Runs | None:
        """Run `module.function` of `trials` once.

        A caller that can try again gives its `patience`, by which leads are multiplied, and gets
        None if that was too little. Any other gets a generous lead.
        """
        figures, began = self.folder / "figures.json", time.monotonic()
        figures.unlink(missing_ok=True)
        command = [sys.executable, "-m", "benchmarks.trials", trial, url, json.dumps(given)]
        variables = {**os.environ, PATIENCE: str(patience or 4), **(self.slow_disk if slow else {})}
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*shlex.split(self.options.under), *command, figures],
                env=variables,
                stdout=sys.stderr,
                timeout=LONGEST_TRIAL,
            )
        found = json.loads(figures.read_text()) if figures.exists() else "failed"
        took = f"{time.monotonic() - began:.1f} s"
        print(f"{trial} {url.partition(':')[0]} {given}: {found} in {took}", file=sys.stderr)
        if isinstance(found, dict):
            return Runs([found])
        if found == TOO_LATE and 0 < patience < 16:
            return None
        self.failed = True
        return Runs()

    @contextmanager
    def database(self, database: str, slow: bool = False) -> Iterator[str]:
        """The URL of a new, empty database."""
        if database == "sqlite":
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                yield f"sqlite:///{folder}/bench.db"
            return
        if database.startswith("redis"):
            with (
                tempfile.TemporaryDirectory(dir=self.folder) as folder,
                redis_server(folder, synced=database == "redis-synced") as url,
            ):
                yield url
            return
        if slow not in self._servers:
            server = Postgres(durable=True)
            with patch.dict(os.environ, self.slow_disk if slow else {}):
                self._servers[slow] = self.enter_context(server)
        server = self._servers[slow]
        name = server.new_database()
        yield server.url(name)
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @cached_property
    def slow_disk(self) -> dict[str, str]:
        """The variables that make a process's syncs slow. None can without Linux and `cc`."""
        if sys.platform != "linux" or not shutil.which("cc"):
            return {}
        source, shim = Path(__file__).with_name("slow_disk.c"), self.folder / "slow_disk.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
        # PostgreSQL may run as another user.
        self.folder.chmod(0o755)
        return {"LD_PRELOAD": str(shim)}
