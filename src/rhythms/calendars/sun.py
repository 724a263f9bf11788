"""A daily or weekly period that follows the sun."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from rhythms.calendars.extras import require
from rhythms.calendars.solar_events import TWILIGHTS, solar_event
from rhythms.schedule import (
    Cron,
    Duration,
    Period,
    ScheduleError,
    duration_micros,
    format_duration,
    format_time_of_day,
    parse_time_of_day,
    to_micros,
)
from rhythms.schedule.cron_words import weekday_names
from rhythms.schedule.daylight import WallSchedule
from rhythms.schedule.errors import errors_in_field, not_one_of, quoted
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.times import parse_weekdays
from rhythms.schedule.units import (
    DAY,
    HOUR,
    MICROSECOND,
    MINUTE,
    SECOND,
    Day,
    Wall,
)
from rhythms.schedule.zones import stated_zone

# Each event's typical solar time. It decides which side of midnight a bound is on.
_USUAL = {
    "sunrise": 6 * HOUR,
    "noon": 12 * HOUR,
    "sunset": 18 * HOUR,
    **{event: 6 * HOUR if half == "dawn" else 18 * HOUR for event, (half, _) in TWILIGHTS.items()},
}
_LARGEST_OFFSET = 12 * HOUR
_SOME_INSTANT = to_micros(datetime(2025, 1, 1, tzinfo=UTC))

# A tick is at most this many days from the day whose cycle it belongs to.
_REACH = 2


@dataclass(frozen=True, init=False)
class Sun(WallSchedule):
    """One tick for each day of a daily or weekly `period`, at a solar `event` plus `offset`.

    `event` is "sunrise", "noon", "sunset", or a twilight: "dawn" and "dusk" are civil, and each
    may follow "nautical_" or "astronomical_". The tick is held between the times of day `earliest`
    and `latest`. On a day with no such event, it is at the period's own phase.
    """

    kind = "sun"

    period: Period
    event: str
    latitude: float
    longitude: float
    offset: timedelta
    earliest: str | None
    latest: str | None

    _cycles: Cron = field(init=False, repr=False, compare=False)
    """Midnight on each day that has a tick."""

    _solar_offset: int = field(init=False, repr=False, compare=False)
    """How far the place's mean solar time is ahead of UTC."""

    # These are measured from a cycle's midnight, and may lie in the day before or after.
    _earliest: int = field(init=False, repr=False, compare=False)
    _latest: int = field(init=False, repr=False, compare=False)
    _phase: int = field(init=False, repr=False, compare=False)

    def __init__(
        self,
        period: Period,
        event: str,
        latitude: float,
        longitude: float,
        *,
        offset: Duration = 0,
        earliest: str | None = None,
        latest: str | None = None,
        timezone: str | None = None,
    ) -> None:
        require("astral", "following the sun", "entrainment")
        with errors_in_field("entrainment"):
            if not isinstance(period, Period) or period.period not in ("daily", "weekly"):
                raise ScheduleError("only a daily or weekly period can follow the sun; give one")
            event = re.sub(r"[ -]", "_", str(event).strip().lower()).removeprefix("civil_")
            if event not in _USUAL:
                raise not_one_of(event, _USUAL)
            shift = duration_micros(offset, signed=True)
            if abs(shift) > _LARGEST_OFFSET:
                raise ScheduleError(f"the offset {quoted(offset)} is too large; write -12h to 12h")
            bounds = [
                None if each is None else parse_time_of_day(each) for each in (earliest, latest)
            ]
            latitude = _degrees(latitude, "latitude", 90)
            longitude = _degrees(longitude, "longitude", 180)
        timezone = stated_zone(timezone) or period.timezone
        days, _, phase = str(period.phase).rpartition(" ")
        zone = zone_table(timezone)
        solar_offset = round(longitude * 4 * MINUTE)
        usual = (
            _USUAL[event] + shift + _nearest(zone.span_at(_SOME_INSTANT).offset - solar_offset, 0)
        )
        low, high = _window(bounds[0], bounds[1], usual)
        earliest, latest = (None if each is None else format_time_of_day(each) for each in bounds)
        vars(self).update(
            period=Period(period.period, period.phase, timezone),
            event=event,
            latitude=latitude,
            longitude=longitude,
            offset=MICROSECOND * shift,
            earliest=earliest,
            latest=latest,
            timezone=timezone,
            _zone=zone,
            _solar_offset=solar_offset,
            _fixed=True,
            _cycles=Cron(f"0 0 * * {days or '*'}"),
            _earliest=low,
            _latest=high,
            _phase=_nearest_inside(parse_time_of_day(phase) * SECOND, low, high),
        )

    def next_wall(self, wall: Wall) -> Wall:
        return next(each for each in self._walls(wall // DAY - _REACH, 1) if each >= wall)

    def previous_wall(self, wall: Wall) -> Wall:
        return next(each for each in self._walls(wall // DAY + _REACH, -1) if each <= wall)

    def count_walls(self, low: Wall, high: Wall) -> int:
        return self._cycles.count_walls(self._first_cycle(low), self._first_cycle(high))

    def in_words(self) -> str:
        event = self.event.replace("_", " ")
        words = f"at {event}"
        if self.offset:
            side = "after" if self.offset > timedelta() else "before"
            words = f"{format_duration(abs(self.offset))} {side} {event}"
        days = str(self.period.phase).rpartition(" ")[0]
        words += f" on every {weekday_names(parse_weekdays(days))}" if days else " every day"
        words += f" (at {self.latitude:g}, {self.longitude:g})"
        words += f", no earlier than {self.earliest}" if self.earliest else ""
        words += f", no later than {self.latest}" if self.latest else ""
        return words

    def _first_cycle(self, wall: Wall) -> Wall:
        """The midnight of the first cycle whose tick is at or after `wall`."""
        days = self._days(wall // DAY - _REACH, 1)
        return next(day * DAY for day in days if self._tick(day) >= wall)

    def _walls(self, day: Day, step: int) -> Iterator[Wall]:
        return map(self._tick, self._days(day, step))

    def _days(self, day: Day, step: int) -> Iterator[Day]:
        find = self._cycles.next_wall if step > 0 else self._cycles.previous_wall
        while True:
            day = find(day * DAY) // DAY
            yield day
            day += step

    def _tick(self, day: Day) -> Wall:
        """The tick of one day's cycle, always later than that of the day before."""
        return max(self._event_wall(day), self._event_wall(day - 1) + SECOND)

    def _event_wall(self, day: Day) -> Wall:
        # Near the date line the zone's date is a day away from the sun's.
        solar_day = (self._zone.instant_at(day * DAY + 12 * HOUR) + self._solar_offset) // DAY
        event = solar_event(self.event, self.latitude, self.longitude, solar_day)
        if event is None:
            return day * DAY + self._phase
        noon = self._zone.wall_at(solar_day * DAY + 12 * HOUR - self._solar_offset)
        time = self._zone.wall_at(event + self.offset // MICROSECOND) - noon // DAY * DAY
        return day * DAY + min(max(time - time % SECOND, self._earliest), self._latest)


def _degrees(value: float, name: str, limit: int) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and abs(float(value)) <= limit:
            return float(value)
    raise ScheduleError(f"the {name} is {quoted(value)}; write degrees from -{limit} to {limit}")


def _window(earliest: int | None, latest: int | None, usual: int) -> tuple[int, int]:
    """The bounds as offsets from a cycle's midnight, placed around the event's `usual` time."""
    if earliest is not None and latest is not None:
        length = (latest - earliest) * SECOND % DAY
        low = _nearest(earliest * SECOND, usual - length // 2)
        return low, low + length
    return (
        -_REACH * DAY if earliest is None else _nearest(earliest * SECOND, usual - 6 * HOUR),
        (_REACH + 1) * DAY if latest is None else _nearest(latest * SECOND, usual + 6 * HOUR),
    )


def _nearest(time: int, target: int) -> int:
    """The same time of day, within twelve hours of `target`."""
    return target + (time - target + DAY // 2) % DAY - DAY // 2


def _nearest_inside(phase: int, low: int, high: int) -> int:
    """The phase on whichever adjacent day puts it within the bounds, or else clamped to them."""
    inside = (each for each in (phase, phase + DAY, phase - DAY) if low <= each <= high)
    if high - low < DAY and (found := next(inside, None)) is not None:
        return found
    return min(max(phase, low), high)
