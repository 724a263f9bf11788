"""How long a deployment keeps its history, when its processes state different lengths."""

from collections.abc import Mapping
from enum import Enum

from rhythms.model.clock import DAY
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_duration
from rhythms.schedule.durations import Duration
from rhythms.schedule.instants import Micros

DEFAULT_RETENTION = 30 * DAY
FOREVER = 1 << 62
# A length still counts for this long after a process last stated it.
STATEMENT_LIFETIME = 7 * DAY


class Unstated(Enum):
    """The default of `retention`, which leaves the deployment's as it is. None means for ever."""

    UNSTATED = "unstated"


UNSTATED = Unstated.UNSTATED

Retention = Duration | Unstated | None


def retention_micros(retention: Retention) -> int | None:
    """The length that a process states, or None if it states none."""
    if retention is UNSTATED:
        return None
    if retention is None:
        return FOREVER
    if not (length := checked_duration(retention, "retention")):
        raise InvalidInput("retention must be longer than zero, or None for ever", "retention")
    return length


def restated(statements: Mapping[int, Micros], length: int, now: Micros) -> dict[int, Micros]:
    """`statements` (each length, and when it was last stated) plus `length`, less the expired."""
    return {
        other: min(at, now) for other, at in statements.items() if now - at < STATEMENT_LIFETIME
    } | {length: now}
