"""What a test of an application needs of an engine on a manual clock, under any test runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from rhythms.app.engine import Engine
from rhythms.integrations.following import following
from rhythms.model.armed import MARGIN
from rhythms.model.clock import Clock
from rhythms.model.errors import Conflict
from rhythms.model.limits import PAGE_ROWS, checked_duration
from rhythms.model.signal import Signal
from rhythms.schedule import Duration

START = datetime(2030, 1, 7, 12, tzinfo=UTC)  # a Monday


@contextmanager
def in_memory(engine: Engine, clock: Clock) -> Iterator[None]:
    """Put `engine` on an empty database and on `clock` for a while. What is declared then goes."""
    if engine.running:
        raise Conflict("the application's engine is running; start it in a lifespan, not at import")
    kept = engine.declared
    try:
        with engine.in_memory(clock):
            engine.declared = {name: following(engine, each) for name, each in kept.items()}
            yield
    finally:
        engine.declared = kept


def record(engine: Engine) -> list[Signal]:
    """A list that fills with the signals that `engine` delivers, other than those about itself."""
    signals: list[Signal] = []

    @engine.on("*", name="rhythms.recorder", overlap="allow", concurrency=1)
    def keep(signal: Signal) -> None:
        if not signal.name.startswith("rhythms."):
            signals.append(signal)

    return signals


def advance(engine: Engine, duration: Duration = 0) -> None:
    """Let `duration` pass with the engine up, and fail the test if a delivery fails meanwhile."""
    __tracebackhide__ = True
    known = {(d.id, d.attempts) for d in engine.deliveries.list("failed", limit=PAGE_ROWS)}
    end = engine.clock.now() + timedelta(microseconds=checked_duration(duration, "duration"))
    engine.run_until(end)
    # A deadline fires just after its instant, and a test that has reached it means it to.
    just_after = end + timedelta(microseconds=MARGIN)
    if any((d.next_fire_at or end) <= just_after for d in engine.deadlines.upcoming(1)):
        engine.run_until(just_after)
    failures = [
        f'"{each.receptor}" failed on "{each.signal}": {each.error}'
        for each in engine.deliveries.list("failed", limit=PAGE_ROWS)
        if (each.id, each.attempts) not in known
    ]
    if failures:
        raise AssertionError("\n".join(reversed(failures)))
