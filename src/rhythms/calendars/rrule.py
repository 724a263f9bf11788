"""Recurrence rules (RFC 5545), for fortnightly and the like."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache

from rhythms.calendars import rrule_words
from rhythms.calendars.between import Between
from rhythms.calendars.day_by_day import DayByDay, Times
from rhythms.calendars.extras import require
from rhythms.calendars.recurrence import Recurrence, leaves_day_open, year_of
from rhythms.calendars.rrule_parts import WITHIN_A_DAY, Parts, parse_parts, split_lines
from rhythms.calendars.time_spec import TimeSpec
from rhythms.schedule import Schedule, ScheduleError
from rhythms.schedule.alias import Alias
from rhythms.schedule.errors import errors_in_field
from rhythms.schedule.offsets import CHANGE_REACH, zone_table
from rhythms.schedule.units import DAY, FIRST, HOUR, LAST, SECOND, Day, Wall, date_of
from rhythms.schedule.zones import stated_zone

# The calendar repeats after 400 years. A rule that has not occurred by then is taken never to.
_SEARCH_LIMIT = 146_097 * DAY


@dataclass(frozen=True, init=False)
class Rrule(Alias):
    """The occurrences of a rule such as "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9".

    The rule counts from its own DTSTART line, else from `start`: a date, an aware `datetime` or
    ISO 8601 text. It needs neither if it has no INTERVAL or COUNT and names its days.
    """

    kind = "rrule"

    rule: str
    start: str | None

    equivalent: Schedule = field(init=False, repr=False, compare=False)

    def __init__(
        self, rule: str, start: date | str | None = None, timezone: str | None = None
    ) -> None:
        require("dateutil.rrule", "a recurrence rule", "rrule")
        with errors_in_field("rrule"):
            rule, own_start, own_zone = split_lines(rule)
            parts = parse_parts(rule)
            timezone = _zone(stated_zone(timezone), own_zone)
            start = own_start or start
            if timezone is None and isinstance(start, datetime):
                timezone = stated_zone(getattr(start.tzinfo, "key", None))
            begins = None if start is None else TimeSpec.read(start)
            if begins is None and (parts.interval > 1 or parts.count or leaves_day_open(parts)):
                raise ScheduleError(
                    "this rule depends on when it starts; give starts, "
                    "or put a line such as DTSTART:20270105T090000 before it"
                )
            until = None if parts.until is None else TimeSpec.read(parts.until)
            occurrences = _Occurrences(parts, begins, until, timezone)
        vars(self).update(
            rule=rule,
            start=begins and str(begins),
            timezone=timezone,
            equivalent=Between(occurrences, ends=str(until)) if until else occurrences,
        )


class _Occurrences(DayByDay):
    """A rule's wall times. UNTIL may be an instant, so `Between` enforces it, not this class."""

    _rule: Recurrence
    _words: str

    def __init__(
        self, parts: Parts, begins: TimeSpec | None, until: TimeSpec | None, timezone: str | None
    ) -> None:
        zone = zone_table(timezone)
        first = min(max(begins.wall(zone) // SECOND * SECOND, FIRST), LAST) if begins else 0
        rule = Recurrence.of(parts, first)
        unit = WITHIN_A_DAY.get(parts.freq, DAY)
        words = rrule_words.describe(rule.parts)
        words += f", from {begins.in_words(zone)}" if begins else ""
        words += f", {parts.count} time{'s' * (parts.count > 1)}" if parts.count else ""
        vars(self).update(
            timezone=timezone,
            _zone=zone,
            # As in cron, a rule is wildcard if it leaves its hour or its minute open.
            _fixed=unit == DAY or bool(parts.byhour and (parts.byminute or unit == HOUR)),
            _rule=rule,
            _words=words,
            _first=first,
            _last=min(first + _SEARCH_LIMIT, LAST),
        )
        tick = self.next_micros(first - DAY)
        if tick is None or (until and tick > until.last(zone)):
            raise ScheduleError(
                "the rule never occurs; check its BY parts, its start and its UNTIL"
            )
        if parts.count:
            vars(self).update(_last=_nth(rule, parts.count))
        else:
            vars(self).update(_last=min(until.last(zone) + CHANGE_REACH, LAST) if until else LAST)

    def days(self, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
        return _days(self._rule, first, last, step)

    def in_words(self) -> str:
        return self._words


def _days(rule: Recurrence, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
    for year in range(date_of(first).year, date_of(last).year + 1)[::step]:
        days, times = year_of(rule, year)
        for index in range(bisect_left(days, first), bisect_right(days, last))[::step]:
            yield days[index], times[index]


@lru_cache(4096)
def _nth(rule: Recurrence, count: int) -> Wall:
    """The wall time of occurrence number `count`, which is where a COUNT ends the rule."""
    for day, times in _days(rule, rule.start // DAY, LAST // DAY, 1):
        skipped = bisect_left(times.values, rule.start - day * DAY)
        if count <= len(times.values) - skipped:
            return day * DAY + times.values[skipped + count - 1]
        count -= len(times.values) - skipped
    return LAST


def _zone(stated: str | None, in_rule: str | None) -> str | None:
    try:
        in_rule = stated_zone(in_rule)
    except ScheduleError as error:
        error.field = "rrule"
        raise
    # A DTSTART in UTC is only an instant, so it does not conflict with any zone.
    if stated and in_rule not in (None, "UTC", stated):
        raise ScheduleError(f"DTSTART is in {in_rule} but the timezone is {stated}; state only one")
    return stated or in_rule
