"""A schedule with one tick."""

from dataclasses import dataclass, field
from datetime import datetime

from rhythms.schedule.base import Schedule
from rhythms.schedule.errors import errors_in_field
from rhythms.schedule.instants import as_instant, format_local, to_micros
from rhythms.schedule.units import Micros
from rhythms.schedule.zones import stated_zone


@dataclass(frozen=True, init=False)
class At(Schedule):
    """One tick, at an aware `datetime` or ISO 8601 text.

    `timezone` is used to read text that has no offset, and to display the instant.
    """

    kind = "at"

    instant: datetime

    _tick: Micros = field(init=False, repr=False, compare=False)

    def __init__(self, instant: datetime | str, timezone: str | None = None) -> None:
        timezone = stated_zone(timezone)
        with errors_in_field("at"):
            instant = as_instant(instant, timezone)
        vars(self).update(instant=instant, timezone=timezone, _tick=to_micros(instant))

    def next_micros(self, after: Micros) -> Micros | None:
        return self._tick if after < self._tick else None

    def previous_micros(self, before: Micros) -> Micros | None:
        return self._tick if self._tick < before else None

    def count_micros(self, after: Micros, until: Micros) -> int:
        return int(after < self._tick <= until)

    def in_words(self) -> str:
        return f"once, at {format_local(self.instant, self.timezone)}"
