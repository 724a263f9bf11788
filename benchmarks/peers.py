"""The product beside its peers: who runs what with which settings, and the targets."""

from importlib.metadata import version
from typing import Any, NamedTuple

from benchmarks.bench import DATABASES, REPEATS, Bench, Runs
from benchmarks.report import TIMES, Report, cell, number, ratio, table

OURS = "rhythms"
NAMES = {
    OURS: "Rhythms",
    "apscheduler": "APScheduler",
    "dbos": "DBOS",
    "huey": "Huey",
    "pgqueuer": "PgQueuer",
}


class Entrant(NamedTuple):
    """A subject with some settings. `wal` applies on SQLite alone, and keeps every sync."""

    subject: str
    kind: str
    repeats: int = 1
    settings: dict[str, Any] = {}  # noqa: RUF012
    # Of the row's size, for a slow peer that no target depends on.
    share: float = 1
    only: str | None = None

    def on(self, database: str) -> "Entrant":
        kept = {k: v for k, v in self.settings.items() if k != "wal" or database == "sqlite"}
        return self._replace(settings=kept)

    def label(self) -> str:
        name = NAMES[self.subject]
        name += "" if self.subject == OURS else f" {version(self.subject)}"
        settings = ", ".join(f"`{key}={value}`" for key, value in self.settings.items())
        return f"{name}, {settings or 'defaults'}"


class Target(NamedTuple):
    """The product is `times` better than the best of the `rivals` that ran every fire."""

    kind: str
    times: float
    rivals: tuple[str, ...]
    database: str | None = None
    figure: str = "rate"
    settings: dict[str, Any] | None = None
    # The row in which the rivals ran, if it is another.
    row: str | None = None


class Row(NamedTuple):
    title: str
    method: str
    trial: str
    size: int
    entrants: list[Entrant]
    targets: list[Target]
    given: dict[str, Any] = {}  # noqa: RUF012


WAL = {"wal": True}
APSCHEDULER = {"misfire_grace_time": None, "threads": 1, **WAL}
DBOS = {"polling_interval_sec": 0.01, "threads": 4, **WAL}
HUEY = {"initial_delay": 0.005, "max_delay": 0.005}
BURST = "{size:,} are due at one instant. Fires a second, from that instant to the last handler."
BULK = "{size:,} stored a second, by the fastest way that each has, with nothing firing."
BULK_TARGETS = [
    Target("must", 25, ("apscheduler",), row="put"),
    Target("aim", 2, ("pgqueuer",), "postgres", row="arm-many"),
]

ROWS = {
    "cron": Row(
        "Burst of cron rhythms",
        f"{BURST} DBOS gets fewer to save time, so its default poll of a second weighs more.",
        "burst",
        10_000,
        [
            Entrant(OURS, "cron", REPEATS),
            Entrant("apscheduler", "cron"),
            Entrant("apscheduler", "cron", 2, {"misfire_grace_time": None}),
            Entrant("apscheduler", "cron", 2, APSCHEDULER),
            Entrant("dbos", "cron", share=0.2),
            Entrant("dbos", "cron", 1, DBOS, share=0.2),
        ],
        [
            Target("must", 20, ("apscheduler",), "sqlite"),
            Target("aim", 40, ("apscheduler",), "sqlite"),
            Target("must", 12, ("apscheduler",), "postgres"),
            Target("aim", 25, ("apscheduler",), "postgres"),
        ],
    ),
    "deadlines": Row(
        "Burst of deadlines",
        BURST,
        "burst",
        10_000,
        [
            Entrant(OURS, "once", REPEATS),
            Entrant("huey", "once", only="sqlite"),
            Entrant("huey", "once", 2, HUEY, only="sqlite"),
            # On PostgreSQL it is woken by NOTIFY, and its polling settings do nothing.
            Entrant("huey", "once", share=0.5, only="postgres"),
            Entrant("pgqueuer", "once", REPEATS),
            Entrant("pgqueuer", "once", REPEATS, {"batch_size": 100}),
            Entrant("pgqueuer", "once", 1, {"batch_size": 1000}),
        ],
        [
            Target("must", 4, ("huey",), "sqlite"),
            Target("aim", 8, ("huey",), "sqlite"),
            Target("must", 2, ("pgqueuer",), "postgres", settings={}),
            Target("aim", 2, ("pgqueuer",), "postgres", settings={"batch_size": 100}),
        ],
    ),
    "lateness": Row(
        "Lateness",
        "{size:,} fires at a steady 100 a second. Milliseconds from the intended instant to the "
        "handler. DBOS's schedules name whole seconds, so its 100 are due together. Huey's "
        "scheduler looks at most once a second. PgQueuer often waits 100 ms, a floor that none of "
        "its arguments lowers.",
        "lateness",
        300,
        [
            Entrant(OURS, "interval", REPEATS),
            Entrant("apscheduler", "interval"),
            Entrant("apscheduler", "interval", 1, APSCHEDULER),
            Entrant("dbos", "cron"),
            Entrant("dbos", "cron", 1, DBOS),
            Entrant("huey", "once"),
            Entrant("huey", "once", 1, HUEY, only="sqlite"),
            Entrant("pgqueuer", "once"),
            Entrant("pgqueuer", "once", 1, {"dequeue_timeout": 0}),
        ],
        [
            Target("must", 10, ("dbos", "huey", "pgqueuer"), figure="p99"),
            Target("aim", 0.5, ("apscheduler",), figure="p50"),
        ],
    ),
    "put": Row(
        "`put`, one at a time",
        "{size:,} calls, each with its own commit. Calls a second.",
        "store",
        1_000,
        [
            Entrant(OURS, "cron", REPEATS),
            Entrant("apscheduler", "cron", 2),
            Entrant("apscheduler", "cron", 2, WAL),
            Entrant("dbos", "cron"),
            Entrant("dbos", "cron", 1, WAL),
            Entrant("huey", "once"),
            Entrant("pgqueuer", "once"),
        ],
        [Target("must", 1, ("apscheduler",)), Target("aim", 2, ("apscheduler",))],
        {"bulk": False},
    ),
    "arm-many": Row(
        "`arm_many`",
        f"{BULK} APScheduler and Huey have no way but one at a time, as under `put`.",
        "store",
        10_000,
        [Entrant(OURS, "once", REPEATS), Entrant("pgqueuer", "once", REPEATS)],
        BULK_TARGETS,
        {"bulk": True},
    ),
    "put-many": Row(
        "`put_many`",
        BULK,
        "store",
        10_000,
        [Entrant(OURS, "cron", REPEATS), Entrant("dbos", "cron", share=0.1)],
        BULK_TARGETS,
        {"bulk": True},
    ),
}

Results = dict[tuple[str, str], list[tuple[Entrant, Runs]]]
FAULTS = ("dropped", "repeated", "early")


def run(bench: Bench, report: Report, rows: list[str]) -> None:
    print(
        "Each subject runs alone in its own process, on a new database, and calls the same "
        "handler, which notes a number and the time. A peer runs at its defaults, and tuned as far "
        "as keeps its commits synced. Targets go by a peer's best figure among "
        "the settings at which it ran every fire.\n"
    )
    results: Results = {}
    for name in rows:
        for database in bench.databases:
            results[name, database] = _race(bench, ROWS[name], database)
            _print(bench, ROWS[name], database, results[name, database])
    for name, database in results:
        _judge(report, name, database, results)


def _race(bench: Bench, row: Row, database: str) -> list[tuple[Entrant, Runs]]:
    found: list[tuple[Entrant, Runs]] = []
    for each in (entrant.on(database) for entrant in row.entrants):
        able = ("postgres" if each.subject == "pgqueuer" else each.only) in (None, database)
        chosen = each.subject in (bench.options.subjects or NAMES)
        if able and chosen and each not in (earlier for earlier, _ in found):
            given = {"kind": each.kind, "size": bench.size(row.size * each.share), **row.given}
            who = {"subject": each.subject, **each.settings}
            runs = bench.measure(f"race.{row.trial}", database, each.repeats, **given, **who)
            bench.failed |= each.subject == OURS and bool(faults(runs))
            found.append((each, runs))
    return found


def faults(runs: Runs) -> str:
    """The share of fires that went wrong in the worst run, in words."""
    worst = {fault: max((run.get(fault, 0) for run in runs), default=0) for fault in FAULTS}
    return ", ".join(f"{share:.2%} {fault}" for fault, share in worst.items() if share)


def _lead(ours: float | None, theirs: float | None, figure: str) -> float | None:
    return ratio(ours, theirs) if figure == "rate" else ratio(theirs, ours)


def _ours(found: list[tuple[Entrant, Runs]], figure: str) -> float | None:
    return next((runs.median(figure) for each, runs in found if each.subject == OURS), None)


def _print(bench: Bench, row: Row, database: str, found: list[tuple[Entrant, Runs]]) -> None:
    figures = {"p50": "p50", "p99": "p99"} if row.trial == "lateness" else {"rate": "A second"}
    judged = list(figures)[-1]
    lines = []
    for each, runs in found:
        lead = _lead(_ours(found, judged), runs.median(judged), judged)
        smaller = f" (of {bench.size(row.size * each.share):,})" if each.share != 1 else ""
        lines.append(
            [
                each.label() + smaller,
                *(cell(runs, figure) for figure in figures),
                "" if each.subject == OURS or lead is None else number(lead, TIMES),
                len(runs),
                faults(runs) or ("all there" if runs else ""),
            ]
        )
    head = ["Subject", *figures.values(), "Rhythms' lead", "Runs", "Check"]
    method = row.method.format(size=bench.size(row.size))
    table(f"{row.title}, {DATABASES[database]}", method, head, lines)


def _judge(report: Report, name: str, database: str, results: Results) -> None:
    for target in ROWS[name].targets:
        if target.database not in (None, database):
            continue
        theirs = [
            runs.median(target.figure)
            for each, runs in results.get((target.row or name, database), [])
            if each.subject in target.rivals and target.settings in (None, each.settings)
            if runs and not faults(runs)
        ]
        best = (max if target.figure == "rate" else min)(theirs, default=None)
        lead = _lead(_ours(results[name, database], target.figure), best, target.figure)
        rivals = " / ".join(NAMES[each] for each in target.rivals)
        if target.settings is not None:
            rivals = Entrant(target.rivals[0], "", settings=target.settings).label()
        figure = "" if target.figure == "rate" else f" {target.figure}"
        work = f"{ROWS[name].title}{figure}, {DATABASES[database]}: lead over {rivals}"
        report.target(target.kind, work, lead, "at least", target.times)
