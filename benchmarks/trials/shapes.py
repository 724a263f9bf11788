"""The product under other shapes of work. Each gives deliveries, or calls, a second."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from operator import attrgetter
from random import Random
from zoneinfo import ZoneInfo, available_timezones

from benchmarks.trials.staging import (
    DUE,
    at_nine,
    name_of,
    rate_since,
    receive,
    staged,
    start_before_due,
)
from benchmarks.trials.timing import calls, expect, handler, seconds, wait_for
from rhythms import Cron, Deadline, Engine, Rhythm, Signal

Statistics = dict[str, float]


def _burst(
    url: str, rhythms: list[Rhythm], receptor: Callable[..., object] = receive
) -> Statistics:
    engine = staged(url)
    engine.on("due")(receptor)
    engine.rhythms.put_many(rhythms)
    return rate_since(engine, start_before_due(engine), len(rhythms))


def plain(url: str, size: int) -> Statistics:
    return _burst(url, [at_nine(number) for number in range(size)])


def zones(url: str, size: int) -> Statistics:
    names = sorted(each for each in available_timezones() if "/" in each)
    chosen = names[:: len(names) // 50][:50]

    def schedule(variant: int) -> Cron:
        zone = chosen[variant % 50]
        local = DUE.astimezone(ZoneInfo(zone))
        days = f"{DUE.day - 1}-{DUE.day + 1 + variant % 20}"
        months = ("1", "1-6", "1-11", "*/2", "*/3")[variant // 20 % 5]
        hours = f"{local.hour},{(local.hour + 2 + variant // 100) % 24}"
        return Cron(f"{local.minute} {hours} {days} {months} *", zone)

    return _burst(url, [Rhythm(name_of(n), schedule(n % 1_000), "due") for n in range(size)])


def payloads(url: str, size: int) -> Statistics:
    # Text that repeats would be compressed by PostgreSQL.
    noise = Random(0).randbytes
    return _burst(url, [at_nine(n, payload={"text": noise(5_000).hex()}) for n in range(size)])


def coroutines(url: str, size: int) -> Statistics:
    async def receive(signal: Signal) -> None:
        handler(signal.id)

    return _burst(url, [at_nine(number) for number in range(size)], receive)


def fan_out(url: str, size: int) -> Statistics:
    engine = staged(url)
    for copy in range(5):
        engine.on("due", name=f"copy.{copy}")(lambda signal, copy=copy: handler((copy, signal.id)))
    engine.rhythms.put_many(map(at_nine, range(size)))
    return rate_since(engine, start_before_due(engine), 5 * size)


def receptors(url: str, size: int) -> Statistics:
    engine = staged(url)
    for number in range(1_000):
        engine.on(f"due.{number}", name=f"receptor.{number}")(receive)
    engine.rhythms.put_many(at_nine(number, f"due.{number % 1_000}") for number in range(size))
    return rate_since(engine, start_before_due(engine), size)


def workflows(url: str, size: int) -> Statistics:
    figures = _runs(url, size, [{"call": f"{receive.__module__}:receive"}] * 3)
    expect("steps", len(calls), 3 * size)
    return figures


def commands(url: str, size: int) -> Statistics:
    return _runs(url, size, [{"run": ["true"]}])


def _runs(url: str, size: int, actions: list[dict[str, object]]) -> Statistics:
    from rhythms import Step, Workflow

    steps = [Step(name=f"step{number}", **action) for number, action in enumerate(actions)]
    with closing(staged(url)) as engine:
        engine.include(Workflow(name="work", on="due", steps=steps))
        engine.rhythms.put_many(map(at_nine, range(size)))
        start_before_due(engine)
        wait_for(lambda: len(engine.signals.list(limit=1)), 1)
        wait_for(lambda: -sum(engine.deliveries.count().values()), 0, interval=0.2)
        engine.stop()
        ends = [each.ended_at for each in engine.deliveries.list("succeeded", limit=10_000)]
    expect("runs that succeeded", len(ends), size)
    return {"rate": size / (max(ends) - DUE).total_seconds()}


def emit(url: str, size: int) -> Statistics:
    engine = Engine(url)
    engine.on("due")(receive)
    engine.start()
    began = time.time()
    for _ in range(size):
        engine.emit("due")
    return rate_since(engine, began, size)


def catch_up(url: str, size: int, cron: str, catchup: str, fires: int) -> Statistics:
    # Its warnings about missed ticks are expected.
    logging.getLogger("rhythms").addHandler(logging.NullHandler())
    engine = staged(url, DUE + timedelta(seconds=10))
    engine.on("due")(receive)
    schedule = Cron(cron)
    engine.rhythms.put_many(
        Rhythm(name_of(number), schedule, "due", catchup=catchup) for number in range(size)
    )
    engine.run_until_idle()
    engine.stop()
    engine.clock.set(DUE + timedelta(days=1, seconds=10))
    began = time.time()
    engine.start()
    return rate_since(engine, began, size * fires)


OPERATIONS: dict[str, Callable[[int], tuple[object, ...]]] = {
    "rhythms.put": lambda number: (at_nine(number),),
    "rhythms.get": lambda number: (name_of(number),),
    "rhythms.list": lambda number: (None, 10, name_of(number)),
    "rhythms.run_now": lambda number: (name_of(number),),
    "rhythms.history": lambda number: (name_of(number),),
    "rhythms.pause": lambda number: (name_of(number),),
    "deadlines.arm": lambda number: (Deadline(name_of(number), DUE, "due"),),
    "deadlines.cancel": lambda number: (name_of(number),),
    "emit": lambda number: ("due",),
}


def operations(url: str, size: int, face: str) -> Statistics:
    """Each operation, one call after another."""

    def call(name: str) -> None:
        operation = attrgetter(name)(engine)
        for number in range(size):
            operation(*OPERATIONS[name](number))

    async def call_and_await(name: str) -> None:
        operation = attrgetter(name)(engine.aio)
        for number in range(size):
            await operation(*OPERATIONS[name](number))

    with closing(staged(url)) as engine, asyncio.Runner() as runner:
        engine.on("due")(receive)
        engine.apply()
        runner.run(engine.aio.rhythms.count())
        each = call if face == "engine" else lambda name: runner.run(call_and_await(name))
        rates = {name: size / seconds(each, name) for name in OPERATIONS}
        expect("paused", engine.rhythms.count()["paused"], size)
    return rates
