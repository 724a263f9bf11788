"""What limits and keys cost the product, and what one tenant's backlog costs another."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue

from benchmarks.queues import RESULT_TIMEOUT
from benchmarks.trials.staging import chunks, rate_since
from benchmarks.trials.tasks import CALLERS, latency
from benchmarks.trials.timing import handler, seconds
from rhythms import Engine, Limit, Rate

TENANTS = 100
# Seconds that each call of the big tenant takes.
WORK = 0.01
OPTIONS = {
    "plain": {},
    "limit": {"concurrency": Limit(8)},
    "per-tenant": {"concurrency": Limit(2, per="tenant")},
    "rate": {"rate": Rate(1_000_000, "1s")},
    "keyed": {},
}


def drain(url: str, size: int, kind: str) -> dict[str, float]:
    engine = Engine(url)

    @engine.task(**OPTIONS[kind])
    def note(tenant: int, number: int) -> None:
        handler(number)

    def store() -> None:
        if kind == "keyed":
            with ThreadPoolExecutor(CALLERS) as threads:
                list(threads.map(lambda n: note.using(key=str(n)).enqueue(0, n), range(size)))
        else:
            note.enqueue_many((number % TENANTS, number) for number in range(size))

    engine.apply()
    storing, began = seconds(store), time.time()
    engine.start()
    return {"stored": size / storing, **rate_since(engine, began, size)}


def small_tenant(url: str, size: int, backlog: int) -> dict[str, float]:
    started: SimpleQueue[float] = SimpleQueue()
    with closing(Engine(url)) as engine:

        @engine.task(concurrency=Limit(2, per="tenant"))
        def export(tenant: str) -> None:
            if tenant == "small":
                started.put(time.perf_counter())
            else:
                time.sleep(WORK)

        def until_started(_: int) -> float:
            began = time.perf_counter()
            export.enqueue("small")
            return started.get(timeout=RESULT_TIMEOUT) - began

        for chunk in chunks(backlog):
            export.enqueue_many([("big",)] * len(chunk))
        engine.start()
        return latency(until_started, size)
