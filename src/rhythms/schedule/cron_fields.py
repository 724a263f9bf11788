"""The grammar of one cron field."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rhythms.schedule.errors import ScheduleError, quoted
from rhythms.schedule.times import WEEKDAYS

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

LAST_IN_MONTH = -1
"""Stands for the number in `L`, `LW` and `nL`."""

FIELD_CACHE_SIZE = 2048
"""The size of each cache of fields. Expressions are many, but they share few fields."""


@dataclass(frozen=True, eq=False)
class Unit:
    """A kind of cron field: its name, its range of values and their names."""

    name: str
    low: int
    high: int
    example: str
    names: tuple[str, ...] = ()


SECONDS = Unit("second", 0, 59, "*, 30, 0-29, 0,30 or */10")
MINUTES = Unit("minute", 0, 59, "*, 30, 0-29, 0,30 or */10")
HOURS = Unit("hour", 0, 23, "*, 6, 9-17, 6,18 or */2")
DATES = Unit("day-of-month", 1, 31, "*, 1, 1-7, 1,15, */2, L, L-2, LW or 15W")
MONTH = Unit("month", 1, 12, "*, 1, JAN, 1-6 or */3", tuple(name[:3].upper() for name in MONTHS))
WEEKDAY = Unit(
    "weekday",
    0,
    7,
    "*, 1, MON, MON-FRI, SAT,SUN, FRIL or MON#2",
    tuple(name[:3].upper() for name in WEEKDAYS),
)


class Field(NamedTuple):
    """What one field selects."""

    bits: int
    """Bit n is set if the field selects the value n. Sunday is 0."""

    starred: bool
    """Whether the text starts with `*`. See `either_day`."""

    specials: tuple[tuple[str, int, int], ...] = ()
    """Days that vary by month: ("L", days before, 0), ("W", date, 0), ("#", weekday, nth)."""

    @property
    def values(self) -> list[int]:
        """The selected values, in order."""
        return set_bits(self.bits)


def set_bits(bits: int) -> list[int]:
    """The positions of the bits that are set, in order."""
    return [position for position, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]


@lru_cache(FIELD_CACHE_SIZE)
def parse_field(text: str, unit: Unit) -> Field:
    """Read a comma-separated list of values, ranges, steps and special days (L, W and #)."""
    if text == "?" and unit in (DATES, WEEKDAY):
        text = "*"
    bits, specials = 0, []
    for item in text.upper().split(",") if text.isascii() else [text]:
        if unit in (DATES, WEEKDAY) and (special := _special(item, unit)):
            specials.append(special)
        else:
            bits |= _range(item, unit, text)
    if unit is WEEKDAY:
        bits = (bits | bits >> 7) & 0b1111111
    return Field(bits, text[0] == "*", tuple(dict.fromkeys(specials)))


def either_day(dates: Field, weekdays: Field) -> bool:
    """Whether a day need match only one day field. It must match both if either starts with `*`."""
    return not (dates.starred or weekdays.starred)


def long_steps(text: str, unit: Unit) -> list[str]:
    """A warning for each step in a valid field that is larger than its range."""
    warnings = []
    for item in text.split(","):
        span, slash, step = item.partition("/")
        if not slash or (span != "*" and "-" not in span):
            continue
        # `*/60` is once an hour, which is what it says.
        values = parse_field(span, unit).values
        if int(step) > len(values):
            warnings.append(
                f"a step starts over with its range, so the {unit.name} {item} selects only "
                f"{parse_field(item, unit).values[0]}; for a longer cycle use an interval (every)"
            )
    return warnings


def cron_error(message: str) -> ScheduleError:
    """An error in a cron expression."""
    return ScheduleError(message, "cron")


def _special(item: str, unit: Unit) -> tuple[str, int, int] | None:
    if unit is DATES:
        if match := re.fullmatch(r"L(?:-([0-9]+))?", item):
            if (before := int(match[1] or 0)) >= unit.high:
                raise cron_error(
                    f"the day of month {quoted(item)} is before the 1st; write L-1 to L-30"
                )
            return "L", before, 0
        if match := re.fullmatch(r"(L|[0-9]+)W", item):
            return "W", LAST_IN_MONTH if match[1] == "L" else _value(match[1], unit), 0
    elif match := re.fullmatch(r"([0-9]+|[A-Z]{3})(?:#?L|#([0-9]+))", item):
        nth = int(match[2] or LAST_IN_MONTH)
        if match[2] and not 1 <= nth <= 5:
            raise cron_error(
                f"the weekday {quoted(item)} counts weeks that no month has; "
                f"write {match[1]}#1 to {match[1]}#5, or {match[1]}L for the last"
            )
        return "#", _value(match[1], unit) % 7, nth
    return None


def _range(item: str, unit: Unit, text: str) -> int:
    match = re.fullmatch(r"(?:\*|([0-9]+|[A-Z]{3})(?:-([0-9]+|[A-Z]{3}))?)(?:/([0-9]+))?", item)
    if not match:
        raise cron_error(f"the {unit.name} field {quoted(text)} {_diagnosis(item, unit)}")
    start, end, stride = match.groups()
    step = int(stride or 1)
    if step == 0:
        raise cron_error(f"the {unit.name} step in {quoted(item)} is 0; write a step of 1 or more")
    if start is None:
        first, last = unit.low, unit.high
    elif end is not None:
        first, last = _value(start, unit), _value(end, unit)
        if unit is WEEKDAY and last == 0 < first:
            last = 7
        if first > last:
            raise _wrapped(item, first, last, step, unit)
    elif stride is None:
        return 1 << _value(start, unit)
    else:
        first, last = _value(start, unit), unit.high
        if unit is WEEKDAY:
            raise cron_error(
                f"the weekday step {quoted(item)} has no end, and tools differ on whether it "
                f"reaches Sunday; write {first % 7}-6/{step} or {first % 7}-7/{step}"
            )
        if step > last:
            raise cron_error(
                f"the {unit.name} step in {quoted(item)} is above {last}, and a step starts over "
                f"with its field; write {first}, or use an interval (every) for a longer cycle"
            )
    return sum(1 << value for value in range(first, last + 1, step))


def _value(text: str, unit: Unit) -> int:
    if text in unit.names:
        return unit.low + unit.names.index(text)
    if not text.isdigit():
        raise cron_error(f"the {unit.name} {quoted(text)} is unknown; write {unit.example}")
    if not unit.low <= int(text) <= unit.high:
        raise cron_error(
            f"the {unit.name} {quoted(text)} is out of range; write {unit.low} to {unit.high}"
        )
    return int(text)


def _wrapped(item: str, first: int, last: int, step: int, unit: Unit) -> ScheduleError:
    high = 6 if unit is WEEKDAY else unit.high
    pieces = [range(first, high + 1), range(unit.low, last + 1)]
    if step > 1:
        pieces = [range(value, value + 1) for value in [*pieces[0], *pieces[1]][::step]]
    named = item[0].isalpha()
    remedy = ",".join(
        "-".join(
            unit.names[value - unit.low] if named else str(value)
            for value in sorted({piece[0], piece[-1]})
        )
        for piece in pieces
        if piece
    )
    edge = "midnight" if unit is HOURS else "the end of the field"
    return cron_error(f"the {unit.name} range {item} wraps past {edge}; write {remedy}")


def _diagnosis(item: str, unit: Unit) -> str:
    if not item:
        return "has an empty item; remove the stray comma, or the space beside it"
    if re.match(r"H($|[(/])", item) or "~" in item:
        return "asks for a random value; write a fixed one, and spread the load with jitter"
    if "?" in item:
        return "has a ?, which can only stand for a whole day field; write *"
    if unit.names and re.search(r"[A-Z]{4}", item):
        return f"has an unknown name; names have three letters, as in {unit.names[1]}"
    return f"cannot be read; write {unit.example}"
