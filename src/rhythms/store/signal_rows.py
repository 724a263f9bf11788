"""A signal as queries select it."""

import json
from typing import Any, NamedTuple

from rhythms.model.signal import Signal
from rhythms.schedule.instants import Micros, from_micros


class SignalRow(NamedTuple):
    signal_id: str
    name: str
    payload: str
    intended_at: Micros
    actual_at: Micros
    rhythm: str | None
    key: str | None
    was_catchup: int
    missed_count: int
    covers_from: Micros | None
    cause: str
    depth: int


def exact_signal(selected: tuple[Any, ...]) -> Signal:
    """The signal as its receptors get it, from a row that ends in the columns of a `SignalRow`."""
    row = SignalRow._make(selected[-len(SignalRow._fields) :])
    return Signal(
        id=row.signal_id,
        name=row.name,
        payload=json.loads(row.payload),
        intended_at=from_micros(row.intended_at),
        actual_at=from_micros(row.actual_at),
        rhythm=row.rhythm,
        key=row.key,
        was_catchup=row.was_catchup == 1,
        missed_count=row.missed_count,
        covers_from=None if row.covers_from is None else from_micros(row.covers_from),
        cause=row.cause,
        depth=row.depth,
    )
