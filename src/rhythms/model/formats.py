"""Instants, lengths of time and counts, as messages and payloads write them."""

from datetime import timedelta

from rhythms.model.clock import MILLISECOND, SECOND
from rhythms.schedule import Micros, format_duration, from_micros, parse_duration


def iso(instant: Micros) -> str:
    """`instant` as it is written in a payload or a message."""
    return from_micros(instant).isoformat()


def span(micros: int) -> str:
    """A length of time, rounded for a reader."""
    if micros < 10 * SECOND:
        return f"{micros / MILLISECOND:.1f} ms" if micros < SECOND else f"{micros / SECOND:.1f} s"
    return format_duration(parse_duration(round(micros / SECOND)))


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun, in the singular or the plural."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def timed_out(seconds: float) -> str:
    """The error message for work that did not end within `seconds`."""
    return f"timed out after {format_duration(timedelta(seconds=seconds))}"
