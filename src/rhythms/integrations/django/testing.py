"""Testing a Django project with time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

from django.test import TestCase

from rhythms.integrations import testing
from rhythms.integrations.django.options import project_options
from rhythms.integrations.django.project import engine
from rhythms.model.clock import ManualClock
from rhythms.model.signal import Signal
from rhythms.schedule import Duration


@dataclass(frozen=True)
class ManualTime:
    """The engine's `clock`, and the `signals` that it has delivered."""

    clock: ManualClock
    signals: list[Signal]

    def advance(self, duration: Duration = 0) -> None:
        """Let `duration` pass with the engine up, and fail the test if a delivery fails."""
        testing.advance(engine, duration)


@contextmanager
def manual_time(start: datetime | None = None) -> Iterator[ManualTime]:
    """Put the project's engine on a manual clock, which starts at the present by default.

    It gets an empty deployment, since Django's flush between tests leaves our tables alone.
    """
    clock = ManualClock(start or datetime.now(UTC))
    with engine.as_deployment(f"test-{uuid4().hex}", clock):
        time = ManualTime(clock, testing.record(engine))
        # Otherwise the engine's own callbacks would show among those that a test captures.
        with TestCase.captureOnCommitCallbacks(using=project_options().database, execute=True):
            engine.migrate()
        yield time
