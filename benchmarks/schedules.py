"""Cron evaluation beside other libraries, in one run: `python benchmarks/schedules.py`.

The libraries take turns, and each keeps its best round, so that a busy machine slows them alike.
The exit status is 1 if a target is missed.
"""

import gc
import platform
import random
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import croniter
import croniter_rs
from apscheduler.triggers.cron import CronTrigger
from celery import Celery
from celery.schedules import crontab
from cronsim import CronSim

from rhythms.calendars import schedule_from_keys
from rhythms.schedule import Cron, Schedule

EVERYDAY = [
    *("* * * * *", "*/5 * * * *", "*/15 * * * *", "0 * * * *", "17 * * * *", "0 */6 * * *"),
    *("0 6 * * *", "30 2 * * *", "0 0 * * *", "0 8,12,18 * * *", "0 9 * * mon-fri"),
    *("*/10 9-17 * * mon-fri", "0 0 * * sun", "30 7 * * mon,thu", "0 3 1 * *", "0 9 1,15 * *"),
]
SPARSE = ["0 0 1 1 *", "0 6 1 */3 *", "0 12 25 12 *", "0 0 29 2 *"]
BERLIN = ZoneInfo("Europe/Berlin")
START = datetime(2027, 1, 1, tzinfo=UTC)
ROUNDS = 9
OURS, RUST = "rhythms", "croniter-rs"


@dataclass
class Library:
    """How one library parses an expression, and steps from an instant to the next occurrence."""

    name: str
    module: str
    parse: Callable[[str, tzinfo], Callable[[datetime], Any]]
    parse_and_next: Callable[[str, tzinfo, datetime], Any] | None = None


def rhythms_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    return Cron(expression, str(zone)).next_occurrence


def cronsim_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    cursor = CronSim(expression, START.astimezone(zone))
    naive = cursor.dt.tzinfo is None

    def following(after: datetime) -> Any:
        # Its parser and cursor are one object, so move the cursor as its constructor would.
        cursor.dt = after.replace(tzinfo=None) if naive else after
        return next(cursor)

    return following


def croniter_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    return partial(croniter.croniter(expression, START.astimezone(zone)).get_next, datetime)


def rust_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    return partial(croniter_rs.croniter(expression, START).get_next, datetime)


def rust_walk() -> Callable[[datetime], Any]:
    """Its quickest walk keeps its own cursor and makes no datetimes."""
    cursor = croniter_rs.croniter("* * * * *", START)
    return lambda _: cursor.get_next(float)


def apscheduler_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    trigger = CronTrigger.from_crontab(expression, zone)
    return lambda after: trigger.get_next_fire_time(after, after + timedelta(seconds=1))


CELERY_APPS = {zone: Celery(set_as_current=False) for zone in (UTC, BERLIN)}
CELERY_APPS[BERLIN].conf.timezone = str(BERLIN)


def celery_next(expression: str, zone: tzinfo) -> Callable[[datetime], Any]:
    minute, hour, date, month, weekday = expression.split()
    now = [START]
    table = crontab(
        minute, hour, weekday, date, month, nowfun=lambda: now[0], app=CELERY_APPS[zone]
    )

    def following(after: datetime) -> Any:
        now[0] = after
        last, delta, _ = table.remaining_delta(after)
        return last + delta

    return following


LIBRARIES = [
    Library(
        OURS, "rhythms.schedule", rhythms_next, lambda e, z, t: Cron(e, str(z)).next_occurrence(t)
    ),
    Library(
        RUST,
        "croniter_rs",
        rust_next,
        lambda e, z, t: croniter_rs.croniter(e, t).get_next(datetime),
    ),
    Library("cronsim", "cronsim", cronsim_next, lambda e, z, t: next(CronSim(e, t))),
    Library("celery", "celery.schedules", celery_next),
    Library("croniter", "croniter", croniter_next),
    Library("apscheduler", "apscheduler.triggers.cron", apscheduler_next),
]
Work = Callable[[], tuple[float, int]]
"""One round for one library: the seconds that it took, and the operations that it did."""


def best_of(rounds: int, work: dict[str, Work]) -> dict[str, float]:
    """Each library's best time for one operation, in seconds."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, one_round in work.items():
            gc.collect()
            seconds, operations = one_round()
            best[name] = min(best[name], seconds / operations)
    return best


def instants(count: int, zone: tzinfo) -> list[datetime]:
    """The same random whole seconds over ten years, as datetimes in `zone`."""
    seconds = random.Random(1).sample(range(3652 * 86400), count)
    return [(START + timedelta(seconds=each)).astimezone(zone) for each in seconds]


def zone_for(library: Library, zone: tzinfo) -> tzinfo:
    return UTC if library.name == RUST else zone  # It ignores zones.


def time_next(expressions: Sequence[str], zone: tzinfo) -> dict[str, float]:
    def work(library: Library) -> Work:
        steps = [library.parse(each, zone_for(library, zone)) for each in expressions]
        afters = instants(60, zone_for(library, zone))

        def one_round() -> tuple[float, int]:
            began = time.process_time()
            for step in steps:
                for after in afters:
                    step(after)
            return time.process_time() - began, len(steps) * len(afters)

        return one_round

    return best_of(ROUNDS, {library.name: work(library) for library in LIBRARIES})


def new_expressions() -> Iterator[str]:
    """Expressions that never repeat. Their single fields do, as in any real collection."""
    chance, seen = random.Random(2), set()
    while True:
        pick = chance.randrange
        minute = chance.choice([pick(60), f"*/{pick(2, 31)}", f"{pick(30)},{pick(30, 60)}"])
        hour = chance.choice([pick(24), f"*/{pick(2, 13)}", f"{pick(12)}-{pick(12, 24)}"])
        month = chance.choice(["*", "*", pick(1, 13), f"{pick(1, 7)}-{pick(7, 13)}"])
        date, weekday = chance.choice(
            [("*", "*"), (pick(1, 29), "*"), ("*", pick(7)), ("*", f"{pick(3)}-{pick(3, 7)}")]
        )
        if (expression := f"{minute} {hour} {date} {month} {weekday}") not in seen:
            seen.add(expression)
            yield expression


def time_parse_and_next(zone: tzinfo, expressions: Iterator[str]) -> dict[str, float]:
    batches = [list(islice(expressions, 400)) for _ in range(ROUNDS)]

    def work(library: Library) -> Work:
        own_zone, remaining = zone_for(library, zone), iter(batches)
        afters = instants(400, own_zone)
        both = library.parse_and_next or (lambda text, zone, at: library.parse(text, zone)(at))

        def one_round() -> tuple[float, int]:
            batch = next(remaining)
            began = time.process_time()
            for expression, after in zip(batch, afters, strict=True):
                both(expression, own_zone, after)
            return time.process_time() - began, len(batch)

        return one_round

    return best_of(ROUNDS, {library.name: work(library) for library in LIBRARIES})


def time_count() -> dict[str, float]:
    """Seconds to count a year of minutes. The others can only walk, so they walk two days of it."""
    year, walked = 365 * 1440, 2 * 1440

    def ours() -> tuple[float, int]:
        began = time.process_time()
        counted = Cron("* * * * *", str(BERLIN)).count(START, START + timedelta(days=365))
        seconds = time.process_time() - began
        assert counted == year
        return seconds, year

    def theirs(library: Library) -> tuple[float, int]:
        zone = zone_for(library, BERLIN)
        step, after = library.parse("* * * * *", zone), START.astimezone(zone)
        if library.name == RUST:
            step = rust_walk()
        began = time.process_time()
        for _ in range(walked):
            after = step(after)
        return time.process_time() - began, walked

    work: dict[str, Work] = {each.name: partial(theirs, each) for each in LIBRARIES} | {OURS: ours}
    return {name: seconds * year for name, seconds in best_of(3, work).items()}


def time_calendars() -> dict[str, tuple[float, float]]:
    """Seconds for one step, and to count fifty years, for each kind of calendar in Berlin."""
    seconds = {"cron": "*/5 * * * * *", "seconds": True}
    sunrise = {"sun": "sunrise", "latitude": 52.52, "longitude": 13.40}
    templates = {
        "Cron, every 5 s": seconds,
        "Rrule, fortnightly since 1990": {
            "rrule": "FREQ=WEEKLY;INTERVAL=2",
            "starts": "1990-01-02",
        },
        "AnyOf, every 5 s and every 7 s": {"schedules": [seconds, {"every": 7, "anchor": START}]},
        "Except, every 5 s but not at night": seconds | {"except": ["22:00-06:00"]},
        "Except, daily, moved off holidays": {
            "period": "daily",
            "except": {"holidays": "DE", "move": "next"},
        },
        "Sun, daily": {"period": "daily", "entrainment": sunrise},
    }

    def step(schedule: Schedule) -> tuple[float, int]:
        began = time.process_time()
        ticks = list(islice(schedule.occurrences(START), 200))
        return time.process_time() - began, len(ticks)

    def count(schedule: Schedule) -> tuple[float, int]:
        began = time.process_time()
        schedule.count(START, START.replace(year=START.year + 50))
        return time.process_time() - began, 1

    built = {
        name: schedule_from_keys(keys).in_zone(str(BERLIN)) for name, keys in templates.items()
    }
    # A jump happens once, so the count gets no second round on warm caches.
    counts = best_of(1, {name: partial(count, schedule) for name, schedule in built.items()})
    steps = best_of(3, {name: partial(step, schedule) for name, schedule in built.items()})
    return {name: (steps[name], counts[name]) for name in built}


def time_import() -> dict[str, float]:
    def one_round(module: str) -> tuple[float, int]:
        code = f"from time import process_time as now; t = now(); import {module}; print(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code])), 1

    return best_of(5, {each.name: partial(one_round, each.module) for each in LIBRARIES})


def megabytes_held() -> tuple[float, float]:
    """After 100,000 expressions over 400 zones: the caches alone, and with every schedule kept."""
    caches, held = subprocess.check_output([sys.executable, __file__, "memory"]).split()
    return float(caches), float(held)


def print_memory() -> None:
    """Run in a fresh process, whose caches are empty."""
    zones = sorted(name for name in available_timezones() if "/" in name)[:400]
    cases = list(zip(islice(new_expressions(), 100_000), cycle(zones), cycle(instants(997, UTC))))
    tracemalloc.start()
    schedules = [Cron(expression, zone) for expression, zone, _ in cases]
    for schedule, (_, _, after) in zip(schedules, cases, strict=True):
        schedule.next_occurrence(after)
    held, _ = tracemalloc.get_traced_memory()
    schedules.clear()
    print(tracemalloc.get_traced_memory()[0] / 1e6, held / 1e6)


def main() -> int:
    expressions = new_expressions()
    rows = {
        "Next, UTC, µs": (time_next(EVERYDAY + SPARSE, UTC), 1e6),
        "Next, Berlin, µs": (time_next(EVERYDAY + SPARSE, BERLIN), 1e6),
        "Next, Berlin, sparse only, µs": (time_next(SPARSE, BERLIN), 1e6),
        "Parse and next, UTC, µs": (time_parse_and_next(UTC, expressions), 1e6),
        "Parse and next, Berlin, µs": (time_parse_and_next(BERLIN, expressions), 1e6),
        "Count a year of minutes, ms": (time_count(), 1e3),
        "Import, ms": (time_import(), 1e3),
    }
    names = [library.name for library in LIBRARIES]
    print(f"Python {platform.python_version()} on {platform.machine()};", end=" ")
    print(", ".join(f"{name} {version(name)}" for name in names[1:]), end="\n\n")
    print(f"| Work | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    for label, (times, scale) in rows.items():
        print(f"| {label} | {' | '.join(f'{times[name] * scale:,.2f}' for name in names)} |")

    print("\n| Schedule | Next, µs | Count 50 years, ms |\n|---|---|---|")
    for name, (step, count) in time_calendars().items():
        print(f"| {name} | {step * 1e6:,.0f} | {count * 1e3:,.0f} |")

    with_zones = [name for name in names if name not in (OURS, RUST)]
    targets = [
        ("Next, UTC, µs", with_zones, 8),
        ("Next, Berlin, µs", with_zones, 8),
        ("Next, UTC, µs", [RUST], 1),
        ("Next, Berlin, µs", [RUST], 1),
        ("Parse and next, UTC, µs", ["cronsim"], 2),
        ("Parse and next, Berlin, µs", ["cronsim"], 2),
        ("Count a year of minutes, ms", names[1:], 1000),
        ("Import, ms", ["croniter"], 1),
    ]
    print()
    met = []
    for label, peers, target in targets:
        times, _ = rows[label]
        peer = min(peers, key=times.__getitem__)
        ratio = times[peer] / times[OURS]
        met.append(ratio >= target)
        work = label.rpartition(",")[0]
        print(f"{'ok  ' if met[-1] else 'MISS'} {work}: {ratio:,.1f}x {peer} (target {target:,}x)")
    caches, held = megabytes_held()
    met.append(held < 100)
    verdict = "ok  " if met[-1] else "MISS"
    print(f"{verdict} Memory: {held:.0f} MB, of which {caches:.0f} MB caches (target under 100)")
    return 0 if all(met) else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["memory"]:
        print_memory()
    else:
        sys.exit(main())
