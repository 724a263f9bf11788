"""Fixtures for testing with time. Every pytest run loads this, so each imports what it needs."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from datetime import datetime

    from rhythms import Engine, ManualClock, Signal


@pytest.fixture
def rhythms_start() -> datetime:
    """Where the clock starts: Monday 7 January 2030, 12:00 UTC. Override it to choose."""
    from rhythms.integrations.testing import START

    return START


@pytest.fixture
def rhythms_timezone() -> str:
    """The zone of schedules that state none: UTC. Override it to choose."""
    return "UTC"


@pytest.fixture
def rhythms_clock(rhythms_start: datetime) -> ManualClock:
    """A clock that moves only when it is told to."""
    from rhythms import ManualClock

    return ManualClock(rhythms_start)


@pytest.fixture
def rhythms_engine(rhythms_clock: ManualClock, rhythms_timezone: str) -> Iterator[Engine]:
    """An engine in memory, on `rhythms_clock`."""
    from rhythms import Engine

    engine = Engine(":memory:", timezone=rhythms_timezone, clock=rhythms_clock)
    yield engine
    engine.stop(timeout=5)
    engine.close()


@pytest.fixture
def rhythms_signals(rhythms_engine: Engine) -> list[Signal]:
    """The signals that `rhythms_engine` has delivered, in order, other than those about itself."""
    from rhythms.integrations.testing import record

    return record(rhythms_engine)


@pytest.fixture
def rhythms_advance(rhythms_engine: Engine) -> Callable[..., None]:
    """Call it to let a duration pass with the engine up. A failed delivery fails the test."""
    from rhythms.integrations.testing import advance

    return partial(advance, rhythms_engine)
