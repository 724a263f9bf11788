"""What a schedule raises when it cannot be built."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_LONGEST_QUOTE = 60


class ScheduleError(ValueError):
    """A schedule, zone, instant or duration that cannot be accepted.

    `field` names the argument at fault, where there is one, so that a caller can point at it.
    """

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class UnknownZone(ScheduleError):
    """A time zone that the zone data of this process lacks."""


class UnknownScheduleKind(ScheduleError):
    """A stored schedule of a kind that this version lacks."""


@contextmanager
def errors_in_field(field: str) -> Iterator[None]:
    """Set `field` on any `ScheduleError` raised in the block that has none."""
    try:
        yield
    except ScheduleError as error:
        error.field = error.field or field
        raise


def quoted(value: object) -> str:
    """A user's value as a message shows it: in quotes, short, and on one line."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "..."
    return '"' + "".join(each if each.isprintable() else repr(each)[1:-1] for each in text) + '"'


def closest(text: object, choices: Iterable[str]) -> str | None:
    """The choice that `text` most likely misspells, if any is near."""
    from difflib import get_close_matches  # Slow to import, and needed only for errors.

    spellings = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(str(text)[:_LONGEST_QUOTE].lower(), spellings, 1, 0.7)
    return spellings[matches[0]] if matches else None


def not_one_of(value: object, choices: Iterable[str], field: str | None = None) -> ScheduleError:
    """The error for a value that is not among `choices`."""
    choices = list(choices)
    guess = closest(value, choices)
    remedy = f'did you mean "{guess}"?' if guess else f"write one of {', '.join(choices)}"
    return ScheduleError(f"{quoted(value)} is unknown; {remedy}", field)
