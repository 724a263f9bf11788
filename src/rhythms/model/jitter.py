"""Jitter: a stable delay for each tick, which never reaches the next."""

from rhythms.model.ids import derived_id
from rhythms.schedule import Schedule
from rhythms.schedule.instants import Micros


def due_at(
    deployment: str, rhythm: str, tick: Micros | None, schedule: Schedule, jitter: int | None
) -> Micros | None:
    """When `tick` fires, if there is one."""
    return (
        tick if tick is None or not jitter else delayed(deployment, rhythm, tick, schedule, jitter)
    )


def delayed(
    deployment: str, rhythm: str, tick: Micros, schedule: Schedule, jitter: int | None
) -> Micros:
    """`tick`, later by a share of `jitter` that is hashed from the tick's own id."""
    if not jitter:
        return tick
    following = schedule.next_micros(tick)
    span = jitter if following is None else min(jitter, following - tick)
    return tick + int(derived_id(deployment, "tick", rhythm, tick)[-16:], 16) % span
