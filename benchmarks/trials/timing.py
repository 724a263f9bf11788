"""The one handler that every subject calls, and ways to time and to wait."""

import os
import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

PATIENCE = "BENCH_PATIENCE"
TOO_LATE = "not ready in time"
# Whatever has not run after this many seconds without progress was dropped.
QUIET = 20

calls: list[tuple[Any, float]] = []


class TooLate(Exception):
    """The due instant came before the subject was ready, so the run says nothing."""


def handler(number: Any) -> None:
    calls.append((number, time.time()))


def lead(seconds: float) -> float:
    """Time to get ready in, which is longer each time that it was too short."""
    return seconds * float(os.environ.get(PATIENCE, 1))


def wait_for(count: Callable[[], int], wanted: int, interval: float = 0.05) -> bool:
    """Wait until `count` reaches `wanted` or stands still, and say whether it reached it."""
    last, moved_at = None, time.monotonic()
    while (now := count()) < wanted:
        if now != last:
            last, moved_at = now, time.monotonic()
        elif time.monotonic() - moved_at > QUIET:
            return False
        time.sleep(interval)
    return True


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: {found}, not {wanted}")


def expect_once_each(found: list[tuple[Any, float]], wanted: int) -> None:
    expect("calls of the handler", len(found), wanted)
    expect("different calls", len({number for number, _ in found}), wanted)


def seconds(work: Callable[..., object], *given: Any) -> float:
    began = time.perf_counter()
    work(*given)
    return time.perf_counter() - began


def median_ms(work: Callable[[Any], object], each: Iterable[Any]) -> float:
    return median(seconds(work, one) for one in each) * 1e3
