"""Periods with a phase: the plain way to write the common schedules."""

import re
from dataclasses import dataclass, field

from rhythms.schedule.alias import Alias
from rhythms.schedule.base import Schedule
from rhythms.schedule.cron import Cron, cron_at
from rhythms.schedule.errors import ScheduleError, errors_in_field, not_one_of, quoted
from rhythms.schedule.every import Every
from rhythms.schedule.times import (
    format_time_of_day,
    format_weekdays,
    parse_time_of_day,
    parse_weekdays,
)
from rhythms.schedule.units import Micros
from rhythms.schedule.zones import stated_zone

_PERIODS = "hourly", "daily", "weekly", "monthly", "interval:<seconds>"
_EXAMPLES = {"weekly": '"mon 06:00" or "mon-fri 6am"', "monthly": '"1 06:00" or "last 18:00"'}
_LONGEST_PHASE = 200
_TRAILING_TIME = r"(?:^|[ ,]+)(?:at )?([0-9]+:.*|[0-9]+ ?[ap]\.?m\.?|noon|midnight)$"


@dataclass(frozen=True, init=False)
class Period(Alias):
    """A cycle and a place in it, such as `Period("weekly", phase="mon 06:00")`.

    `period` is "hourly", "daily", "weekly", "monthly" or "interval:<seconds>". Both it and `phase`
    are kept in one canonical spelling.
    """

    kind = "period"

    period: str
    phase: str | None

    equivalent: Cron | Every = field(init=False, repr=False, compare=False)

    def __init__(
        self, period: str, phase: str | int | None = None, timezone: str | None = None
    ) -> None:
        timezone = stated_zone(timezone)
        name, text = str(period).strip().lower(), _tidy(phase)
        equivalent: Cron | Every
        if name.startswith("interval:"):
            equivalent = _interval(name.removeprefix("interval:"), text, timezone)
            seconds = f"{equivalent.interval.total_seconds():f}".rstrip("0").rstrip(".")
            name, phase = f"interval:{seconds}", None
        elif name in _PERIODS:
            with errors_in_field("phase"):
                phase, equivalent = _calendar(name, text, timezone)
        else:
            raise not_one_of(period, _PERIODS, "period")
        vars(self).update(period=name, phase=phase, timezone=timezone, equivalent=equivalent)

    def describe(self) -> str:
        return self.equivalent.describe()

    def anchored(self, origin: Micros) -> Schedule:
        return self if self.phase else self.equivalent.anchored(origin)

    def starting(self, first: Micros) -> Schedule:
        return self if self.phase else self.equivalent.starting(first)

    def with_phase(self, phase: str | int) -> Schedule:
        """The same period at another phase. A time alone keeps the days, and days the time."""
        if self.phase is None:
            return super().with_phase(phase)
        if self.period in _EXAMPLES:
            (days, time), (old_days, old_time) = _split(_tidy(phase)), _split(self.phase)
            phase = f"{days or old_days} {time or old_time}"
        return Period(self.period, phase, self.timezone)


def _tidy(phase: str | int | None) -> str:
    text = "" if phase is None else " ".join(str(phase).lower().split())
    if len(text) > _LONGEST_PHASE:
        raise ScheduleError(f"a phase has at most {_LONGEST_PHASE} characters", "phase")
    return text


def _interval(length: str, phase: str, timezone: str | None) -> Every:
    if phase:
        raise ScheduleError("an interval has no phase; remove it, or give an anchor", "phase")
    try:
        return Every(length, timezone=timezone)
    except ScheduleError as error:
        raise ScheduleError(str(error), "period") from None


def _calendar(period: str, phase: str, timezone: str | None) -> tuple[str, Cron]:
    """The canonical phase, and the cron schedule that it means."""
    if period == "hourly":
        match = re.fullmatch(r"(?:0{0,2}:)?([0-5]?[0-9])", phase or "0")
        if not match:
            raise ScheduleError(
                f'{quoted(phase)} is not a minute of the hour; write ":00" to ":59"'
            )
        return f":{match[1]:0>2}", Cron(f"{int(match[1])} * * * *", timezone)
    if period == "daily":
        time = parse_time_of_day(phase or "00:00")
        return format_time_of_day(time), cron_at(time, "* * *", timezone)
    days, clock = _split(phase)
    if not days:
        raise ScheduleError(
            f"a {period} period needs a day; write a phase like {_EXAMPLES[period]}"
        )
    if period == "weekly":
        days = format_weekdays(parse_weekdays(days))
        fields = f"* * {days}"
    else:
        days = _dates(days)
        fields = f"{days.replace('last', 'L')} * *"
    time = parse_time_of_day(clock or "00:00")
    return f"{days} {format_time_of_day(time)}", cron_at(time, fields, timezone)


def _split(phase: str) -> tuple[str, str]:
    """The days of a phase and its time. Either may be empty."""
    match = re.search(_TRAILING_TIME, phase)
    return (phase[: match.start()], match[1]) if match else (phase, "")


def _dates(text: str) -> str:
    dates = set()
    for item in map(str.strip, re.split(r",|\band\b", text)):
        match = re.fullmatch(r"last|0?([1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?", item)
        if not match:
            raise ScheduleError(
                f"{quoted(item)} is not a day of the month; write 1 to 31 or last, "
                f"as in {_EXAMPLES['monthly']}"
            )
        dates.add(match[1] or "last")
    return ",".join(sorted(dates, key=lambda date: (len(date), date)))
