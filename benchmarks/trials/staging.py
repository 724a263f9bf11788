"""Staging a burst for the product alone, on a clock that spares the wait for the due instant."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.trials.timing import (
    TooLate,
    calls,
    expect_once_each,
    handler,
    lead,
    seconds,
    wait_for,
)
from rhythms import Clock, Cron, Engine, Rhythm, Signal

DUE = datetime(2030, 1, 7, 9, tzinfo=UTC)
BEFORE = DUE - timedelta(hours=1)
AT_NINE = Cron("0 9 * * *", "UTC")


class SetClock(Clock):
    """Runs at the real pace, from whatever instant it is set to."""

    def __init__(self, start: datetime) -> None:
        self.set(start)

    def set(self, instant: datetime) -> None:
        self._ahead = round((instant.timestamp() - time.time()) * 1e6)

    def micros(self) -> int:
        return time.time_ns() // 1_000 + self._ahead

    def real(self, instant: datetime) -> float:
        """When, by `time.time`, this clock shows `instant`."""
        return instant.timestamp() - self._ahead / 1e6


def receive(signal: Signal) -> None:
    handler(signal.id)


def staged(url: str, start: datetime = BEFORE) -> Engine:
    return Engine(url, clock=SetClock(start))


def at_nine(number: int, signal: str = "due", payload: dict[str, str] | None = None) -> Rhythm:
    return Rhythm(name_of(number), AT_NINE, signal, payload)


def name_of(number: int) -> str:
    return f"thing.{number:07}"


def start_before_due(engine: Engine) -> float:
    """Start the engine just ahead of `DUE`, and return when that comes by `time.time`."""
    rehearsal = seconds(engine.start)
    engine.stop()
    engine.clock.set(DUE - timedelta(seconds=lead(0.1 + 2 * rehearsal)))
    engine.start()
    if engine.clock.now() >= DUE:
        raise TooLate
    return engine.clock.real(DUE)


def rate_since(engine: Engine, began: float, wanted: int) -> dict[str, float]:
    """Calls of the handler a second, once each has been made exactly once."""
    wait_for(calls.__len__, wanted)
    engine.close()
    expect_once_each(calls, wanted)
    return {"rate": wanted / (max(at for _, at in calls) - began)}


def chunks(size: int, step: int = 10_000) -> list[range]:
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


def megabytes(field: str = "VmRSS") -> float:
    """This process's resident memory, or with "VmHWM" its peak. It needs Linux."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
