"""Intervals of elapsed time, which daylight saving does not affect."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from rhythms.schedule.base import Pattern, Schedule
from rhythms.schedule.durations import Duration, duration_micros, format_duration
from rhythms.schedule.errors import ScheduleError, errors_in_field, quoted
from rhythms.schedule.instants import as_instant, format_local, from_micros, to_micros
from rhythms.schedule.units import FIRST, LAST, MICROSECOND, SECOND, Micros
from rhythms.schedule.zones import stated_zone

LAST_END = "last_end"

_SHORTEST = SECOND // 10
_FOLLOWING = {"last_run": "after the last run", LAST_END: "after the last run has ended"}


@dataclass(frozen=True, init=False)
class Every(Schedule):
    """A tick every `interval`, such as `Every("90s")`.

    An `anchor` is the first tick of a fixed grid. With none, the next tick is one interval after
    the instant asked about. With "last_run", the engine counts from the last actual fire, and with
    "last_end" from when that fire's work ended. `timezone` is used only for an instant.
    """

    kind = "every"

    interval: timedelta
    anchor: datetime | Literal["last_run", "last_end"] | None

    _step: int = field(init=False, repr=False, compare=False)
    _first: Micros | None = field(init=False, repr=False, compare=False)

    def __init__(
        self, interval: Duration, anchor: datetime | str | None = None, timezone: str | None = None
    ) -> None:
        timezone = stated_zone(timezone)
        with errors_in_field("every"):
            step = duration_micros(interval)
            if step < _SHORTEST:
                raise ScheduleError(f"{quoted(interval)} is under the shortest interval, 100ms")
        if word := anchor_word(anchor):
            anchor = word
        elif anchor is not None:
            with errors_in_field("anchor"):
                anchor = as_instant(anchor, timezone)
        vars(self).update(
            interval=MICROSECOND * step,
            anchor=anchor,
            timezone=timezone,
            _step=step,
            _first=to_micros(anchor) if isinstance(anchor, datetime) else None,
        )

    def next_micros(self, after: Micros) -> Micros | None:
        tick = self._after(after)
        return tick if tick <= LAST else None

    def previous_micros(self, before: Micros) -> Micros | None:
        if self._first is None:
            return before - self._step if before - self._step >= FIRST else None
        return self._after(before - 1) - self._step if before > self._first else None

    def count_micros(self, after: Micros, until: Micros) -> int:
        return max(0, (min(until, LAST) - self._after(after)) // self._step + 1)

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        return (range(self._after(low - 1) - origin, high - origin, self._step),)

    def in_words(self) -> str:
        words = f"every {format_duration(self.interval)}"
        if isinstance(self.anchor, datetime):
            return f"{words} from {format_local(self.anchor, self.timezone)}"
        return f"{words} {_FOLLOWING[self.anchor]}" if self.anchor else words

    def describe(self) -> str:
        return self.in_words() if self._first is None else super().describe()

    @property
    def follows_last_run(self) -> bool:
        return isinstance(self.anchor, str)

    @property
    def follows_last_end(self) -> bool:
        return self.anchor == LAST_END

    def anchored(self, origin: Micros) -> Schedule:
        return self if self.anchor else self.starting(origin + self._step)

    def starting(self, first: Micros) -> Schedule:
        if self._first is not None or first > LAST:
            return self
        return Every(self.interval, from_micros(first), self.timezone)

    def _after(self, instant: Micros) -> Micros:
        if self._first is None:
            return instant + self._step
        if instant < self._first:
            return self._first
        return instant + self._step - (instant - self._first) % self._step


def anchor_word(anchor: object) -> str | None:
    """The word `last_run` or `last_end`, if an anchor is one of them, however it is typed."""
    word = re.sub(r"[ -]", "_", str(anchor).strip().lower())
    return word if word in _FOLLOWING else None
