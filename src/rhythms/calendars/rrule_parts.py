"""The grammar of an RFC 5545 recurrence rule."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rhythms.schedule import ScheduleError
from rhythms.schedule.errors import not_one_of, quoted
from rhythms.schedule.units import HOUR, MINUTE, SECOND

LONGEST_RULE = 1000
LARGEST_COUNT = 100_000

DAY_CODES = "SU", "MO", "TU", "WE", "TH", "FR", "SA"
UNITS = {
    "YEARLY": "year",
    "MONTHLY": "month",
    "WEEKLY": "week",
    "DAILY": "day",
    "HOURLY": "hour",
    "MINUTELY": "minute",
    "SECONDLY": "second",
}
WITHIN_A_DAY = {"HOURLY": HOUR, "MINUTELY": MINUTE, "SECONDLY": SECOND}

_LISTS = {
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYMONTH": (1, 12),
    "BYSETPOS": (-366, 366),
}
_PARTS = "FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_LISTS, "RSCALE", "SKIP"
_SKIPS = "OMIT", "BACKWARD", "FORWARD"
_EXAMPLE = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"


@dataclass(frozen=True, slots=True)
class Parts:
    """A rule's parts under their RFC names. Weekdays count from Sunday as 0."""

    freq: str
    interval: int = 1
    count: int | None = None
    until: str | None = None
    wkst: int = 1
    byday: tuple[tuple[int, int], ...] = ()
    """Pairs of a weekday and its place in the month or year, which is 0 for every one."""
    bysecond: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    byhour: tuple[int, ...] = ()
    bymonthday: tuple[int, ...] = ()
    byyearday: tuple[int, ...] = ()
    byweekno: tuple[int, ...] = ()
    bymonth: tuple[int, ...] = ()
    bysetpos: tuple[int, ...] = ()
    skip: str = "OMIT"
    """What becomes of a date that its month lacks (RFC 7529)."""


def split_lines(text: str) -> tuple[str, str | None, str | None]:
    """The rule itself, and the value and zone of a DTSTART line if there is one."""
    if not isinstance(text, str) or len(text) > LONGEST_RULE:
        raise ScheduleError(
            f"a rule is text of at most {LONGEST_RULE:,} characters; write one like {_EXAMPLE}"
        )
    rules, start, zone = [], None, None
    # iCalendar folds a long line by starting the next with one space.
    unfolded = re.sub(r"\r?\n[ \t](?!\s*(?:RRULE|DTSTART|FREQ))", "", text, flags=re.IGNORECASE)
    # Outlook names a zone in several words. A zone's name is read alike with _ for a space.
    unfolded = re.sub(r"(?i)TZID=[^;:\n]+", lambda zone: zone[0].replace(" ", "_"), unfolded)
    for line in re.sub(r"\s*([;,=])[ \t]*", r"\1", unfolded).upper().split():
        if match := re.fullmatch(r'DTSTART(?:;VALUE=[A-Z-]+|;TZID="?([^;:"]+)"?)*:(.+)', line):
            zone, start = "UTC" if line.endswith("Z") else match[1], match[2]
        elif line.startswith(("EXDATE", "EXRULE", "RDATE")):
            raise ScheduleError(
                f"{quoted(line)} is not supported; exclude dates with except, and add them with "
                "schedules"
            )
        else:
            rules.append(line.removeprefix("RRULE:").strip(";"))
    if len(rules) != 1:
        raise ScheduleError(f"{quoted(text)} is not one rule; write one like {_EXAMPLE}")
    return rules[0], start, zone


def parse_parts(rule: str) -> Parts:
    """Read and check the rule that `split_lines` gave."""
    values: dict[str, str] = {}
    for part in rule.split(";"):
        name, equals, value = part.partition("=")
        if not equals or name in values:
            raise ScheduleError(f"{quoted(part)} is not a new NAME=VALUE; write it like {_EXAMPLE}")
        values[_one_of(name, _PARTS)] = value
    if "FREQ" not in values:
        raise ScheduleError(f"the rule has no FREQ; write it like {_EXAMPLE}")
    if values.get("RSCALE", "GREGORIAN") != "GREGORIAN":
        raise ScheduleError(
            f"the calendar {quoted(values['RSCALE'])} is not supported; write RSCALE=GREGORIAN"
        )
    if "SKIP" in values and "RSCALE" not in values:
        raise ScheduleError("SKIP needs its calendar to be named; add RSCALE=GREGORIAN")
    count = values.get("COUNT")
    parts = Parts(
        freq=_one_of(values["FREQ"], tuple(UNITS)),
        interval=_number("INTERVAL", values.get("INTERVAL", "1"), 1, 1_000_000),
        count=None if count is None else _number("COUNT", count, 1, LARGEST_COUNT),
        until=values.get("UNTIL"),
        wkst=DAY_CODES.index(_one_of(values.get("WKST", "MO"), DAY_CODES)),
        skip=_one_of(values.get("SKIP", "OMIT"), _SKIPS),
        byday=tuple(sorted({_day(each) for each in _list(values, "BYDAY")})),
        **{
            name.lower(): tuple(
                sorted({_number(name, each, *limits) for each in _list(values, name)})
            )
            for name, limits in _LISTS.items()
        },
    )
    _check_together(parts)
    return parts


def _check_together(parts: Parts) -> None:
    freq, numbered = parts.freq, any(nth for _, nth in parts.byday)
    monthly = freq == "MONTHLY" or bool(parts.bymonth)
    for broken, what, remedy in (
        (parts.count and parts.until, "both COUNT and UNTIL", "keep one"),
        (parts.byweekno and freq != "YEARLY", f"BYWEEKNO with FREQ={freq}", "write FREQ=YEARLY"),
        (
            parts.byyearday and freq in ("DAILY", "WEEKLY", "MONTHLY"),
            f"BYYEARDAY with FREQ={freq}",
            "write FREQ=YEARLY",
        ),
        (
            parts.bymonthday and freq == "WEEKLY",
            "BYMONTHDAY with FREQ=WEEKLY",
            "write FREQ=MONTHLY",
        ),
        (
            numbered and (freq not in ("MONTHLY", "YEARLY") or parts.byweekno),
            "a numbered BYDAY in a rule by the week or day",
            "write FREQ=MONTHLY, or drop the number",
        ),
        (
            monthly and any(abs(nth) > 5 for _, nth in parts.byday),
            "a BYDAY beyond the fifth in a month",
            "write -5 to 5",
        ),
        (
            parts.skip != "OMIT" and (parts.byyearday or parts.byweekno or numbered),
            f"SKIP={parts.skip} with BYYEARDAY, BYWEEKNO or a numbered BYDAY",
            "SKIP moves only a day of the month, so write BYMONTHDAY",
        ),
    ):
        if broken:
            raise ScheduleError(f"a rule cannot have {what}; {remedy}")


def _list(values: Mapping[str, str], name: str) -> list[str]:
    return values[name].split(",") if name in values else []


def _one_of(text: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise not_one_of(text, choices)
    return text


def _number(name: str, text: str, low: int, high: int) -> int:
    if re.fullmatch(r"[+-]?[0-9]+", text) and low <= int(text) <= high and (int(text) or low == 0):
        return int(text)
    raise ScheduleError(
        f"{name} cannot be {quoted(text)}; write {low} to {high:,}{', but not 0' * (low < 0)}"
    )


def _day(text: str) -> tuple[int, int]:
    if text[-2:] not in DAY_CODES:
        raise ScheduleError(f"BYDAY cannot be {quoted(text)}; write MO, TU and so on, 2TU or -1FR")
    nth = _number("the number in BYDAY", text[:-2], -53, 53) if text[:-2] else 0
    return DAY_CODES.index(text[-2:]), nth
