"""Ticks that move from an excluded day to a working day, and keep their time of day."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from rhythms.calendars.day_by_day import DayByDay, Times
from rhythms.calendars.exclusions import Exclusions
from rhythms.calendars.kept_ticks import KeptTicks
from rhythms.schedule import Micros
from rhythms.schedule.base import Pattern
from rhythms.schedule.offsets import Zone
from rhythms.schedule.units import DAY, Day, Wall, date_of

_FARTHEST = 10 * 366


class MovedTicks:
    """The ticks on excluded days, moved to the next (`step` 1) or previous (-1) working day."""

    def __init__(self, kept: KeptTicks, step: int) -> None:
        self._step, self._zone, self._exclusions = step, kept.zone, kept.exclusions
        # A window applies on every day, so a tick in one is dropped instead of moved.
        self._source = replace(kept, exclusions=Exclusions(windows=kept.exclusions.windows))

    def next_micros(self, after: Micros, best: Micros | None) -> Micros | None:
        """The first moved tick after `after`, or `best` if there is none before that."""
        day = self._working_day(self._day_at(after) - 1, -1)
        tick = self._source.next_micros(self._zone.instant_at(day * DAY) - 1)
        while tick is not None:
            day = self._day_at(tick)
            if best is not None and self._working_day(day, -1) > self._day_at(best):
                break
            if self._exclusions.excludes_day(day):
                moved = self._moved(day).next_micros(after)
                if moved is not None and (best is None or moved < best):
                    best = moved
            tick = self._source.next_micros(max(tick, self._zone.instant_at(day * DAY + DAY) - 1))
        return best

    def previous_micros(self, before: Micros, best: Micros | None) -> Micros | None:
        """The last moved tick before `before`, or `best` if there is none after that."""
        day = self._working_day(self._day_at(before) + 1, 1)
        tick = self._source.previous_micros(self._zone.instant_at(day * DAY + DAY))
        while tick is not None:
            day = self._day_at(tick)
            if best is not None and self._working_day(day, 1) < self._day_at(best) - 1:
                break
            if self._exclusions.excludes_day(day):
                moved = self._moved(day).previous_micros(before)
                if moved is not None and (best is None or moved > best):
                    best = moved
            tick = self._source.previous_micros(min(tick, self._zone.instant_at(day * DAY)))
        return best

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        """The moved ticks, as `Schedule.pattern` gives them."""
        return tuple(
            group
            for moved in self._landing_near(low, high)
            for group in moved.pattern(low, high, origin)
        )

    def skipped_wall(self, tick: Micros) -> Wall | None:
        """If a moved tick replaces a wall time that the clocks skipped, that wall time."""
        walls = (moved.skipped_wall(tick) for moved in self._landing_near(tick, tick))
        return next((wall for wall in walls if wall is not None), None)

    def utc_days(self, low: Micros, high: Micros) -> set[Day]:
        """The UTC days from `low` to `high` on which a moved tick may land."""
        at = self._zone.instant_at
        return {
            utc_day
            for landing in {landing for _, landing in self._moves(low, high)}
            for utc_day in range(at(landing * DAY) // DAY, at(landing * DAY + DAY) // DAY + 2)
            if low // DAY <= utc_day <= high // DAY
        }

    def _landing_near(self, low: Micros, high: Micros) -> Iterator["_Landed"]:
        return (self._moved(day) for day, _ in self._moves(low, high))

    def _moves(self, low: Micros, high: Micros) -> Iterator[tuple[Day, Day]]:
        """Each excluded day whose ticks may land from `low` to `high`, and the day they land on."""
        first, last = self._day_at(low) - 1, self._day_at(high) + 1
        for day in range(self._working_day(first - 1, -1), self._working_day(last + 1, 1)):
            if self._exclusions.excludes_day(day):
                landing = self._working_day(day, self._step)
                if first <= landing <= last:
                    yield day, landing

    def _moved(self, day: Day) -> "_Landed":
        """The ticks of an excluded day, on the working day that they move to."""
        midnight = day * DAY
        groups: Pattern = ()
        for start, end, span in self._zone.split(midnight - DAY, midnight + 2 * DAY):
            origin = midnight - span.offset
            low, high = max(start, origin), min(end, origin + DAY)
            if low == span.start and (skipped := self._source.schedule.skipped_wall(low)):
                # This tick replaces a skipped wall time. Move that time, which other days have.
                if low < high and self._source.count_micros(low - 1, low):
                    groups += (((skipped - midnight) % DAY,),)
                low += 1
            groups += self._source.pattern(low, high, origin)
        return _Landed(self._zone, self._working_day(day, self._step), _times(groups))

    def _working_day(self, day: Day, step: int) -> Day:
        # Bounded, since weekends change over the years and some may have no working day.
        days = range(day, day + step * _FARTHEST, step)
        return next(filter(self._exclusions.is_working_day, days), days[-1])

    def _day_at(self, instant: Micros) -> Day:
        return self._zone.wall_at(instant) // DAY


class _Landed(DayByDay):
    """Moved times on their new day, where daylight saving treats them as fixed."""

    _times: Times

    def __init__(self, zone: Zone, day: Day, times: Times) -> None:
        first = day * DAY
        vars(self).update(
            _zone=zone, _fixed=True, _first=first, _last=first + DAY - 1, _times=times
        )

    def days(self, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
        yield first, self._times

    def in_words(self) -> str:
        return f"moved to {date_of(self._first // DAY)}"


@lru_cache(32)
def _times(groups: Pattern) -> Times:
    return Times(tuple(sorted(set(chain.from_iterable(groups)))))
