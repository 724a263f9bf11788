"""CPU-bound calls beside a quick rhythm: how many cores they use, and how late its ticks fire."""

import time
from contextlib import closing

from benchmarks.trials.timing import expect, wait_for
from rhythms import Engine, Every, Signal

CALLS = 4


def compute(signal: Signal) -> float:
    """Compute in Python, and return the seconds of CPU that it took."""
    began, total = time.thread_time(), 0
    for number in range(signal.payload["size"]):
        total += number * number
    return time.thread_time() - began


def cpu_bound(url: str, size: int, executor: str | None) -> dict[str, float]:
    ticks: list[Signal] = []
    with closing(Engine(url)) as engine:
        engine.on("compute", executor=executor)(compute)
        engine.scheduled(Every("100ms"), name="tick", overlap="allow")(ticks.append)
        engine.start()
        began = engine.clock.now()
        for _ in range(CALLS):
            engine.emit("compute", {"size": size})

        def ended() -> list:
            return engine.deliveries.list("succeeded", receptor="compute")

        wait_for(lambda: len(ended()), CALLS, interval=0.25)
        calls = ended()
    expect("calls that succeeded", len(calls), CALLS)
    seconds = (max(each.ended_at for each in calls) - began).total_seconds()
    return {
        "seconds": seconds,
        "cores": sum(float(each.output) for each in calls) / seconds,
        "lateness": max((t.actual_at - t.intended_at).total_seconds() for t in ticks) * 1e3,
        "missed": sum(each.missed_count for each in ticks),
    }
