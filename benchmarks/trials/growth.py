"""The steps of one deployment's growth, which share a database: fill, burst, age, and use."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count
from random import Random
from statistics import median
from typing import Any

from benchmarks.trials.staging import (
    DUE,
    at_nine,
    chunks,
    megabytes,
    name_of,
    receive,
    staged,
    start_before_due,
)
from benchmarks.trials.timing import calls, expect, median_ms, seconds, wait_for
from rhythms import Engine, Every, ManualClock, Signal

Statistics = dict[str, float]

DAYS = 10
DAY = 86_400_000_000
AFTER = DUE + timedelta(hours=1)
SAMPLES = 200
IDLE_SECONDS = 10


def fill(url: str, size: int) -> Statistics:
    with closing(staged(url)) as engine:
        engine.apply()
        took = sum(seconds(engine.rhythms.put_many, map(at_nine, each)) for each in chunks(size))
    return {"put_many": size / took}


def burst(url: str, size: int) -> Statistics:
    # The usual handler's notes would be a large part of the memory that is being measured.
    seen, counter, done = bytearray(size), count(1), [0, 0.0]

    def note(signal: Signal) -> None:
        seen[int(signal.rhythm.partition(".")[2])] = 1
        if (number := next(counter)) > done[0]:
            done[:] = number, time.time()

    with closing(staged(url)) as engine:
        engine.on("due", name=receive.__name__)(note)
        began = start_before_due(engine)
        wait_for(lambda: seen.count(1), size, interval=0.25)
    expect("rhythms and calls", (seen.count(1), next(counter) - 1), (size, size))
    return {"burst": size / (done[1] - began), "peak": megabytes("VmHWM")}


def age(url: str, size: int) -> Statistics:
    """Copy the burst's signals and deliveries back to each of the days before it."""
    on_sqlite = url.startswith("sqlite")

    def copy(table: tuple[str, str, str]) -> None:
        with closing(_connect(url)) as connection:
            _copy(connection, *table)

    tables = [("rhythms_signals", "sequence", "id"), ("rhythms_deliveries", "id", "signal_id")]
    with ThreadPoolExecutor(1 if on_sqlite else 2) as pool:
        list(pool.map(copy, tables))
    with closing(_connect(url)) as connection:
        (rows,) = connection.execute("SELECT count(*) FROM rhythm_fires").fetchone()
        expect("rows of history", rows, DAYS * size)
        if not on_sqlite:
            # Autovacuum and checkpoints would have kept up over those days.
            connection.execute("VACUUM ANALYZE")
            connection.execute("CHECKPOINT")
    # Or the copies would still be on their way to the disk while operations are timed.
    os.sync()
    return {"history": rows}


def _connect(url: str) -> Any:
    if not url.startswith("sqlite"):
        import psycopg

        return psycopg.connect(url, autocommit=True)
    connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    for setting in ("synchronous = OFF", "cache_size = -1000000", "temp_store = MEMORY"):
        connection.execute(f"PRAGMA {setting}")
    return connection


def _copy(connection: Any, table: str, serial: str, signal_id: str) -> None:
    described = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
    columns = [each[0] for each in described if each[0] != serial]
    (last,) = connection.execute(f"SELECT max({serial}) FROM {table}").fetchone()
    for days in range(DAYS - 1, 0, -1):
        # An id begins with its instant, so the copies lie in the indexes as real rows would.
        start = f"{int(DUE.timestamp() * 1_000) - days * DAY // 1_000:012x}"
        changed = {name: f"{name} - {days * DAY}" for name in columns if name.endswith("_at")}
        changed[signal_id] = f"'{start}' || substr({signal_id}, 13)"
        values = ", ".join(changed.get(name, name) for name in columns)
        connection.execute(
            f"INSERT INTO {table} ({', '.join(columns)}) "
            f"SELECT {values} FROM {table} WHERE {serial} <= {last}"
        )


def idle(url: str, size: int) -> Statistics:
    with closing(staged(url, AFTER)) as engine:
        engine.on("due")(receive)
        engine.start()
        time.sleep(0.5)
        used = time.process_time()
        time.sleep(IDLE_SECONDS)
        return {"cpu": 100 * (time.process_time() - used) / IDLE_SECONDS, "memory": megabytes()}


def use(url: str, size: int, run: int) -> Statistics:
    """Milliseconds for each operation, on rhythms from all over the table."""
    clock, pick = ManualClock(AFTER + timedelta(minutes=10 * run)), Random(run).randrange

    def names() -> list[str]:
        return [name_of(pick(size)) for _ in range(SAMPLES)]

    def opened() -> Engine:
        engine = Engine(url, clock=clock)
        engine.on("due")(receive)
        return engine

    def boot() -> float:
        with closing(opened()) as engine:
            return seconds(engine.start) * 1e3

    def fire(name: str) -> float:
        rhythms.retime(name, Every("1s"))
        clock.advance("1s")
        took = seconds(engine.run_until_idle)
        rhythms.reset(name)
        return took * 1e3

    figures = {"boot": median(boot() for _ in range(7))}
    with closing(opened()) as engine:
        rhythms = engine.rhythms
        figures["get"] = median_ms(rhythms.get, names())
        figures["list"] = median_ms(lambda name: rhythms.list(after=name), names())
        figures["history"] = median_ms(rhythms.history, names())
        expect("a page of history", len(rhythms.history(name_of(0), DAYS)), DAYS)
        edited = (at_nine(pick(size), payload={"edit": f"{run}.{n}"}) for n in range(SAMPLES))
        figures["edit"] = median_ms(rhythms.put, edited)
        figures["fire"] = median(map(fire, names()))
    expect("fires", len(calls), SAMPLES)
    return figures
