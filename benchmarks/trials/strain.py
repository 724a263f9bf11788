"""The product under strain: a long run, a backlog, many files, replicas, deadlines and sleepers."""

import multiprocessing
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.trials.staging import BEFORE, DUE, chunks, megabytes, name_of, receive, staged
from benchmarks.trials.timing import (
    QUIET,
    TooLate,
    calls,
    expect,
    expect_once_each,
    handler,
    lead,
    median_ms,
    seconds,
    wait_for,
)
from rhythms import Cron, Deadline, Engine, Every, ManualClock, Rhythm, Signal

Statistics = dict[str, float]


def _arm(engine: Engine, numbers: range, at: datetime) -> None:
    engine.deadlines.arm_many(Deadline(name_of(number), at, "due") for number in numbers)


def pruning(url: str, size: int) -> Statistics:
    """Memory and file size, at their greatest in the third and in the last of six hours."""
    engine, figures = Engine(url, clock=ManualClock(DUE), retention="30m"), {}
    engine.on("due")(receive)
    engine.rhythms.put_many(Rhythm(name_of(n), Cron("* * * * *"), "due") for n in range(size))
    with closing(engine):
        for minutes in range(10, 361, 10):
            engine.run_until(DUE + timedelta(minutes=minutes))
            expect_once_each(calls, 10 * size)
            calls.clear()
            hour = (minutes + 59) // 60
            for name, value in (("file", _megabytes_stored(url)), ("memory", megabytes())):
                figures[f"{name} {hour}"] = max(value, figures.get(f"{name} {hour}", 0))
    return {name: value for name, value in figures.items() if name[-1] in "36"}


def _megabytes_stored(url: str) -> float:
    if url.startswith("sqlite"):
        folder = Path(url.removeprefix("sqlite:///")).parent
        return sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        # Autovacuum goes by the real clock, so it cannot keep up with a manual one.
        connection.execute("VACUUM")
        sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(connection.execute(sizes).fetchone()[0]) / 1e6


def lone_tick(url: str, size: int) -> Statistics:
    """The ticks come while the backlog is being fired, and then while it is being worked off."""
    engine, late = Engine(url), []

    @engine.on("due")
    def work(signal: Signal) -> None:
        time.sleep(0.005)

    @engine.on("lone", overlap="allow")
    def lone(signal: Signal) -> None:
        late.append(time.time() - signal.intended_at.timestamp())

    for numbers in chunks(size):
        _arm(engine, numbers, datetime.now(UTC))
    with closing(engine):
        engine.rhythms.put(Rhythm("lone", Every("100ms"), catchup="all"))
        engine.start()
        wait_for(lambda: -engine.deadlines.count(), 0, interval=0.5)
        firing = len(late)
        expect("the ticks came", wait_for(late.__len__, firing + 10), True)
        waiting = engine.deliveries.count()["waiting"]
    return {"firing": max(late[: firing or 1]), "working": max(late[firing:]), "waiting": waiting}


def computing(url: str, size: int, threads: int) -> Statistics:
    """A rhythm of every second, for `size` seconds, while `threads` deliveries compute."""
    engine, late, renewals = Engine(url), [], set()
    begun, over = threading.Barrier(threads + 1, timeout=QUIET), threading.Event()

    @engine.on("compute", concurrency=threads)
    def compute(signal: Signal) -> None:
        begun.wait()
        while not over.is_set():
            sum(range(2_000))

    @engine.on("beat", overlap="allow")
    def beat(signal: Signal) -> None:
        late.append(time.time() - signal.intended_at.timestamp())

    with closing(engine):
        engine.start()
        for _ in range(threads):
            engine.emit("compute")
        engine.rhythms.put(Rhythm("beat", Every("1s")))
        begun.wait()
        end = time.monotonic() + size
        while time.monotonic() < end:
            renewals.update(each.seen_at.timestamp() for each in engine.health().workers)
            time.sleep(1)
        ages = [b - a for a, b in pairwise([*sorted(renewals), time.time()])]
        over.set()
        fires = engine.rhythms.history("beat", limit=1_000)
    return {
        "missed": sum(each.missed_count for each in fires),
        "fired": max((each.actual_at - each.intended_at).total_seconds() for each in fires),
        "delivered": max(late),
        "lease": max(ages),
    }


def templates(url: str, size: int) -> Statistics:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rhythms").mkdir()
        (folder / "deployment.yaml").write_text("name: bench\n")
        for number in range(size):
            (folder / "rhythms" / f"{number}.yaml").write_text(
                f'name: {name_of(number)}\ncron: "{number % 60} {number % 24} 1 1 *"\n'
                f"timezone: Europe/Berlin\nemits:\n  signal: due\n  payload: {{user: {number}}}\n"
            )
        figures = {}
        for boot in ("first", "unchanged"):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                figures[boot] = pool.apply(_boot, (folder, url, size))
    return figures


def _boot(folder: Path, url: str, size: int) -> float:
    began = time.perf_counter()
    with closing(Engine.from_deployment(folder, url)) as engine:
        engine.start()
        took = time.perf_counter() - began
        expect("rhythms", engine.rhythms.count()["active"], size)
    return took


def replicas(url: str, size: int, count: int) -> Statistics:
    context = multiprocessing.get_context("spawn")
    step, made = context.Barrier(count + 1, timeout=600), context.Queue()
    for _ in range(count):
        context.Process(target=_replica, args=(url, step, made), daemon=True).start()
    step.wait(QUIET)
    with closing(Engine(url)) as engine:
        due = time.time() + lead(0.3 + size / 10_000)
        _arm(engine, range(size), datetime.fromtimestamp(due, UTC))
        if time.time() > due:
            raise TooLate
        wait_for(lambda: -engine.deadlines.count(), 0, interval=0.25)
        wait_for(lambda: -sum(engine.deliveries.count().values()), 0, interval=0.25)
    step.wait()
    found = [call for _ in range(count) for call in made.get(timeout=QUIET)]
    expect_once_each(found, size)
    return {"rate": size / (max(at for _, at in found) - due)}


def _replica(url: str, step: Any, made: Any) -> None:
    with closing(Engine(url)) as engine:

        @engine.on("due")
        def work(signal: Signal) -> None:
            time.sleep(0.02)
            handler(signal.id)

        engine.start()
        step.wait()
        step.wait()
    made.put(calls)


def deadlines(url: str, size: int) -> Statistics:
    """Milliseconds to arm, move and cancel deadlines, with keys and instants among the others'."""
    pick = Random(0).randrange

    def arm(key: str) -> None:
        engine.deadlines.arm(scattered(key))

    def scattered(key: str) -> Deadline:
        return Deadline(key, DUE + timedelta(seconds=pick(30_000_000)), "due")

    keys = [f"{name_of(pick(size))}.{number}" for number in range(200)]
    with closing(staged(url)) as engine:
        for numbers in chunks(size, 50_000):
            engine.deadlines.arm_many(scattered(name_of(number)) for number in numbers)
        figures = {"arm": median_ms(arm, keys), "move": median_ms(arm, keys)}
        expect("armed", engine.deadlines.count(), size + len(keys))
        figures["cancel"] = median_ms(engine.deadlines.cancel, keys)
        expect("left", engine.deadlines.count(), size)
    return figures


def sleepers(url: str, size: int) -> Statistics:
    """What `size` sleeping runs add to an engine that has already put a hundredth to sleep."""
    from rhythms import Step, Workflow

    def put_to_sleep(start: int, stop: int) -> None:
        for numbers in chunks(stop - start, 1_000):
            _arm(engine, range(start + numbers.start, start + numbers.stop), BEFORE)
        wait_for(lambda: engine.deliveries.count()["sleeping"], stop, interval=0.5)
        expect("sleeping", engine.deliveries.count()["sleeping"], stop)

    first = max(size // 100, 100)
    with closing(staged(url)) as engine:
        engine.include(Workflow(name="nap", on="due", steps=[Step(name="wait", sleep="3d")]))
        engine.start()
        put_to_sleep(0, first)
        threads, memory = threading.active_count(), megabytes()
        took = seconds(put_to_sleep, first, first + size)
        added = {"threads": threading.active_count() - threads, "memory": megabytes() - memory}
    return {**added, "rate": size / took}
