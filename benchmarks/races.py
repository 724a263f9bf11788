"""A race: the product and its peers run one trial, and the product's lead is judged."""

from importlib.metadata import version
from typing import Any, NamedTuple

from benchmarks.bench import DATABASES, Bench, Runs
from benchmarks.report import Report, cell, ratio, table

OURS = "rhythms"
NAMES = {
    OURS: "Rhythms",
    "bare": "The bare statements",
    "celery": "Celery",
    "dbos": "DBOS",
    "dramatiq": "Dramatiq",
    "huey": "Huey",
    "pgqueuer": "PgQueuer",
}
STORES = {**DATABASES, "redis-synced": "Redis, synced", "redis": "Redis, **not synced**"}
FIGURES = {"rate": "A second", "cpu": "Caller's CPU, µs", "p50": "p50", "p99": "p99"}
DURABLE = ("celery", "dbos", "dramatiq", "huey", "pgqueuer")
SQL = tuple(DATABASES)
REDIS = ("redis-synced", "redis")


class Entrant(NamedTuple):
    subject: str
    stores: tuple[str, ...]
    repeats: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    # Of the row's size, for a slow peer.
    share: float = 1

    def label(self) -> str:
        name = NAMES[self.subject]
        name += f" {version(self.subject)}" if self.subject in DURABLE else ""
        return ", ".join([name, *(f"`{key}={value}`" for key, value in self.settings.items())])


class Target(NamedTuple):
    """The product is `times` better than the best of the `rivals`, on that database or on Redis."""

    kind: str
    times: float
    rivals: tuple[str, ...]
    database: str | None = None
    redis: str = "redis-synced"


class Race(NamedTuple):
    title: str
    method: str
    trial: str
    size: int
    figures: tuple[str, ...]
    entrants: list[Entrant]
    targets: list[Target]
    given: dict[str, Any] = {}  # noqa: RUF012


Results = list[tuple[Entrant, str, Runs]]


def run_race(bench: Bench, report: Report, race: Race) -> None:
    results = _measure(bench, race)
    _print(bench, race, results)
    _judge(bench, report, race, results)


def _measure(bench: Bench, race: Race) -> Results:
    results: Results = []
    for store in (*bench.databases, *REDIS):
        for each in race.entrants:
            if store in each.stores and each.subject in (bench.options.subjects or NAMES):
                given = {"size": bench.size(race.size * each.share), **race.given, **each.settings}
                runs = bench.measure(race.trial, store, each.repeats, subject=each.subject, **given)
                results.append((each, store, runs))
    return results


def _print(bench: Bench, race: Race, results: Results) -> None:
    lines = []
    for each, store, runs in results:
        smaller = f" (of {bench.size(race.size * each.share):,})" if each.share != 1 else ""
        cells = [cell(runs, figure) for figure in race.figures]
        lines.append([STORES[store], each.label() + smaller, *cells, len(runs)])
    head = ["Store", "Subject", *(FIGURES[figure] for figure in race.figures), "Runs"]
    table(race.title, race.method.format(size=bench.size(race.size)), head, lines)


def _judge(bench: Bench, report: Report, race: Race, results: Results) -> None:
    figure = race.figures[0]

    def best(subjects: tuple[str, ...], *stores: str) -> float | None:
        found = [
            r.median(figure) for e, s, r in results if r and e.subject in subjects and s in stores
        ]
        return (max if figure == "rate" else min)(found, default=None)

    for database in bench.databases:
        for target in race.targets:
            if target.database in (None, database):
                ours, theirs = best((OURS,), database), best(target.rivals, database, target.redis)
                lead = ratio(ours, theirs) if figure == "rate" else ratio(theirs, ours)
                rivals = " / ".join(NAMES[each] for each in target.rivals)
                work = f"{race.title}, {DATABASES[database]}: lead over {rivals}"
                report.target(target.kind, work, lead, "at least", target.times)
