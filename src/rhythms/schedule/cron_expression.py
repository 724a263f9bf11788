"""The grammar of a whole cron expression: macros, the number of fields, and how they combine."""

import re

from rhythms.schedule.cron_fields import DATES, WEEKDAY, cron_error, parse_field
from rhythms.schedule.errors import not_one_of, quoted

LONGEST_EXPRESSION = 1000

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Matches the start of a command: a path, or a word too long for a month or a weekday.
_COMMAND_WORD = r"[./~]|.*[A-Za-z_.]{5}"
_FIVE = "minute, hour, day of month, month and weekday"


def split_fields(expression: str, seconds: bool) -> list[str]:
    """The text of all six fields, seconds first."""
    if not isinstance(expression, str):
        raise cron_error(f'{quoted(expression)} is not text; write five fields, as in "0 6 * * *"')
    if len(expression) > LONGEST_EXPRESSION:
        raise cron_error(f"a cron expression has at most {LONGEST_EXPRESSION:,} characters")
    texts = expression.split()
    if len(texts) == 5 + seconds and texts[0][0] != "@":
        return texts if seconds else ["0", *texts]
    if texts and texts[0][0] == "@":
        return ["0", *_expand(" ".join(texts).lower()).split()]
    if texts and "=" in texts[0]:
        remedy = "leave out the variable, and state any zone as the timezone"
    elif any(re.match(_COMMAND_WORD, text) for text in texts[5:]):
        remedy = "leave out any command, and in a shell put the expression in quotes"
    elif seconds:
        remedy = f"with seconds there are six: second, {_FIVE}"
    elif len(texts) == 6:
        remedy = (
            "other tools read a sixth in different ways, so write five, "
            "or put the seconds first and ask for them (seconds: true, or --seconds)"
        )
    else:
        remedy = f'write five: {_FIVE}, as in "0 6 * * *"'
    plural = "" if len(texts) == 1 else "s"
    raise cron_error(f"{quoted(expression)} has {len(texts)} field{plural}; {remedy}")


def check_day_fields(dates: str, weekdays: str) -> None:
    """Refuse the pairs of day fields that different tools read in different ways."""
    if dates == "*" or weekdays == "*":
        return
    for text, unit, other in (dates, DATES, weekdays), (weekdays, WEEKDAY, dates):
        if parse_field(text, unit).specials and other != "?":
            raise cron_error(
                f"the {unit.name} field {quoted(text)} uses L, W or #, so the other day field "
                f"cannot be {quoted(other)}; write * there, or use two schedules"
            )
    if dates == "?" and re.search(r"(^|[,-])[0-9]", weekdays):
        raise cron_error(
            f"the weekday {quoted(weekdays)} beside ? is ambiguous, as Quartz counts Sunday as 1 "
            "and cron as 0; write names such as MON, or * in place of ?"
        )


def _expand(macro: str) -> str:
    if macro in _MACROS:
        return _MACROS[macro]
    if macro == "@reboot":
        raise cron_error("@reboot names no time; have your service manager run that at start-up")
    if macro.startswith("@every"):
        raise cron_error(f'{quoted(macro)} is not cron; write an interval, as in every: "90s"')
    raise not_one_of(macro, _MACROS, "cron")
