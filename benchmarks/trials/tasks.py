"""The trials that the product and other task queues all run, through `queues`."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from statistics import quantiles
from typing import Any

from benchmarks.queues import open_queue
from benchmarks.trials.timing import calls, expect, expect_once_each, seconds, wait_for

CALLERS = 32
WARM_UP = 10


def drain(url: str, size: int, **who: Any) -> dict[str, float]:
    with closing(open_queue(url, **who)) as queue:
        queue.enqueue_many(range(size))
        began = time.time()
        queue.start()
        wait_for(calls.__len__, size)
    expect_once_each(calls, size)
    return {"rate": size / (max(at for _, at in calls) - began)}


def enqueue(url: str, size: int, callers: str | None = None, **who: Any) -> dict[str, float]:
    """`callers` is "threads" or "coroutines", or None for one thread."""
    with closing(open_queue(url, **who)) as queue:

        def send(count: int) -> None:
            if callers is None:
                queue.enqueue_each(range(count))
            else:
                shares = [range(first, count, CALLERS) for first in range(CALLERS)]
                getattr(queue, f"enqueue_from_{callers}")(shares)

        send(2 * CALLERS)
        began = time.process_time()
        took = seconds(send, size)
        cpu = time.process_time() - began
        expect("stored", queue.count(), size + 2 * CALLERS)
    return {"rate": size / took, "cpu": cpu / size * 1e6}


def result(url: str, size: int, **who: Any) -> dict[str, float]:
    with closing(open_queue(url, **who)) as queue, _worker(url, who):
        return latency(lambda n: seconds(lambda: expect("result", queue.round_trip(n), n)), size)


def latency(timed: Callable[[int], float], size: int) -> dict[str, float]:
    """The milliseconds of calls that are made one after another."""
    took = []
    for number in range(WARM_UP + size):
        took.append(timed(number) * 1e3)
        # Uneven pauses keep the calls from falling into step with a worker that polls.
        time.sleep(0.002 + 0.001 * (number * 0.618 % 1 * 10))
    percentiles = quantiles(took[WARM_UP:], n=100, method="inclusive")
    return {"p50": percentiles[49], "p99": percentiles[98]}


def work(url: str, **who: Any) -> dict[str, float]:
    """Run a worker until standard input is closed."""
    with closing(open_queue(url, **who)) as queue:
        queue.start()
        sys.stdin.read()
    return {}


@contextmanager
def _worker(url: str, who: dict[str, Any]) -> Iterator[None]:
    command = [sys.executable, "-m", "benchmarks.trials", "tasks.work", url, json.dumps(who)]
    with subprocess.Popen([*command, os.devnull], stdin=subprocess.PIPE):
        yield
