"""The trials that the product and its peers all run, through `subjects`."""

import math
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from statistics import quantiles
from typing import Any

from benchmarks.subjects import Subject, open_subject
from benchmarks.trials.timing import TooLate, calls, expect, lead, seconds, wait_for

STEADY_RATE = 100


def burst(url: str, kind: str, size: int, **who: Any) -> dict[str, float]:
    with closing(open_subject(url, **who)) as subject:
        due = _fire(subject, kind, [0.0] * size)
    return {"rate": len(calls) / (max(at for _, at in calls) - due[0]), **_account(due)}


def lateness(url: str, kind: str, size: int, **who: Any) -> dict[str, float]:
    offsets = [number / STEADY_RATE for number in range(size)]
    with closing(open_subject(url, **who)) as subject:
        due = _fire(subject, kind, [*map(math.floor, offsets)] if kind == "cron" else offsets)
    late = quantiles([(at - due[number]) * 1e3 for number, at in calls], n=100, method="inclusive")
    return {"p50": late[49], "p99": late[98], **_account(due)}


def store(url: str, kind: str, size: int, bulk: bool, **who: Any) -> dict[str, float]:
    later = datetime.now(UTC) + timedelta(hours=12)
    with closing(open_subject(url, **who)) as subject:
        subject.put(kind, size, later)
        took = seconds(subject.put_many if bulk else subject.put_each, kind, [later] * size)
        expect("stored", subject.count(), size + 1)
    return {"rate": size / took}


def _fire(subject: Subject, kind: str, offsets: list[float]) -> list[float]:
    """Store one thing for each offset from a whole second, run them, and return their instants."""
    first = math.ceil(time.time() + lead(subject.start_up + len(offsets) / subject.ready_rate))
    due = [first + offset for offset in offsets]
    subject.put_many(kind, [datetime.fromtimestamp(each, UTC) for each in due])
    subject.start()
    if time.time() > first - 0.1:
        raise TooLate
    time.sleep(first - time.time())
    wait_for(lambda: len(calls) + subject.given_up, len(due))
    return due


def _account(due: list[float]) -> dict[str, float]:
    ran = len({number for number, _ in calls})
    return {
        "dropped": 1 - ran / len(due),
        "repeated": (len(calls) - ran) / len(due),
        "early": sum(at < due[number] - 1e-6 for number, at in calls) / len(due),
    }
