"""The faults, and a seeded timetable of them. Each yields the seconds until its next move."""

import random
import resource
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from chaos.cluster import Cluster
from chaos.fleet import Fleet, Replica
from chaos.ledger import now
from chaos.workload import SECOND, Workload

Fault = Callable[[], Iterator[float]]

# Seconds. The first is beyond the 20 s lease. The second, on SQLite, holds every replica up for
# just less than one, when each might take the others for dead.
LONG_FREEZES = (24, 18)
MEAN_GAP = 1.5
# A replica takes many seconds to give up on a silent connection, which short runs are spared.
SHORTEST_RUN_WITH_SILENCE = 10
# Fewer than a replica has open, so it keeps those and can open no other.
FEW_DESCRIPTORS = 4


class Faults:
    """Inflicts faults on a fleet and its database, which is a cluster or a SQLite file."""

    def __init__(
        self, fleet: Fleet, database: Cluster | Path, workload: Workload, chance: random.Random
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._fleet = fleet
        self._chance = chance
        self._outage = False
        kinds: list[Fault] = [self._kill, self._terminate, self._freeze, self._kill, self._starve]
        if isinstance(database, Cluster):
            kinds += [lambda: self._restart(database), *[lambda: self._disconnect(database)] * 2]
        else:
            kinds.append(lambda: self._fill(database))

        length = workload.end - workload.start
        rounds = max(1, round(length / SECOND / MEAN_GAP / len(kinds)))
        self._agenda = [
            (workload.start + chance.randrange(length), kind()) for kind in kinds * rounds
        ]
        if isinstance(database, Cluster):
            self._agenda.append((workload.start + length * 2 // 3, self._fail_over(database)))
            if length >= SHORTEST_RUN_WITH_SILENCE * SECOND:
                self._agenda.append((workload.start + length // 3, self._silence(database)))
        if length >= sum(LONG_FREEZES) * SECOND:
            self._agenda += [
                (workload.start + length // 10, self._freeze(LONG_FREEZES[0])),
                (workload.end - length // 5, self._freeze(LONG_FREEZES[1])),
            ]

    def advance(self) -> bool:
        """Make the moves that are due, and say whether any are left."""
        agenda, self._agenda = self._agenda, []
        for at, fault in agenda:
            if at > now():
                self._agenda.append((at, fault))
            elif (wait := next(fault, None)) is not None:
                self._agenda.append((now() + int(wait * SECOND), fault))
        return bool(self._agenda)

    def _kill(self) -> Iterator[float]:
        victim = yield from self._choose("`kill -9`")
        victim.kill()

    def _terminate(self) -> Iterator[float]:
        victim = yield from self._choose("SIGTERM")
        victim.terminate()

    def _freeze(self, seconds: float | None = None) -> Iterator[float]:
        victim = yield from self._choose(f"SIGSTOP for {seconds or 'up to 2'} s")
        victim.freeze()
        yield seconds or self._chance.uniform(0.1, 2)
        victim.thaw()

    def _starve(self) -> Iterator[float]:
        victim = yield from self._choose("Spells with no file descriptors")
        victim.limit(resource.RLIMIT_NOFILE, FEW_DESCRIPTORS)
        yield self._chance.uniform(0.5, 3)
        victim.limit(resource.RLIMIT_NOFILE, None)

    def _fail_over(self, cluster: Cluster) -> Iterator[float]:
        yield from self._await_database("Failovers")
        cluster.fail_over()
        self._outage = False

    def _silence(self, cluster: Cluster) -> Iterator[float]:
        yield from self._await_database("Silences of every open connection")
        cluster.silence()
        self._outage = False

    def _disconnect(self, cluster: Cluster) -> Iterator[float]:
        yield from self._await_database("Bursts of dropped connections")
        for _ in range(10):
            cluster.primary.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = 'rhythms' AND (state <> 'idle' OR random() < 0.1)"
            )
            yield 0.02
        self._outage = False

    def _restart(self, cluster: Cluster) -> Iterator[float]:
        yield from self._await_database("Restarts of PostgreSQL")
        cluster.primary.stop(crash=self.counts["Restarts of PostgreSQL"] % 2 == 1)
        yield self._chance.uniform(0, 1)
        cluster.primary.start()
        self._outage = False

    def _fill(self, file: Path) -> Iterator[float]:
        yield from self._await_database("Spells in which the file cannot grow")
        self._fleet.limit_files(file.stat().st_size)
        yield self._chance.uniform(0.5, 2)
        self._fleet.limit_files(None)
        self._outage = False

    def _choose(self, fault: str) -> Generator[float, None, Replica]:
        while not (up := [r for r in self._fleet.serving() if r.ready and r.frozen_at is None]):
            yield 0.1
        self.counts[fault] += 1
        return self._chance.choice(up)

    def _await_database(self, fault: str) -> Iterator[float]:
        while self._outage:
            yield 0.1
        self._outage = True
        self.counts[fault] += 1
