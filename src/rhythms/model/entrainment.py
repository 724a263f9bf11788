"""Entrainment to a cue: the arithmetic by which a phase drifts toward a signal's time of day."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from rhythms.schedule import Schedule
from rhythms.schedule.durations import Duration


@dataclass(frozen=True, slots=True)
class Cue:
    """Each cycle's first `signal` pulls the phase `gain` of the way to its time plus `offset`."""

    signal: str
    _: KW_ONLY
    earliest: str
    latest: str
    offset: Duration = 0
    gain: float = 0.3
    max_shift: Duration = "20m"

    def check(self, schedule: Schedule) -> None:
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        raise NotImplementedError
