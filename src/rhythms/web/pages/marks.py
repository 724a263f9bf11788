"""The marks by which every drawing tells outcomes apart, in shape as well as in colour."""

from dataclasses import dataclass
from enum import StrEnum

from rhythms.app.figures import Outcomes
from rhythms.model.signal import Cause
from rhythms.schedule import RunRecord


class Kind(StrEnum):
    """Each has a shape of that name in `layout.html`."""

    ON_TIME = "on-time"
    CAUGHT_UP = "caught-up"
    MISSED = "missed"
    FAILED = "failed"
    TO_COME = "to-come"
    DEADLINE = "deadline"
    SHIFT = "shift"


@dataclass(frozen=True, slots=True)
class Mark:
    """`x` and `y` are percentages of the drawing's width and height."""

    kind: Kind
    x: float
    title: str
    link: str
    y: float = 50


def kind_of(record: RunRecord, failed: set[str]) -> Kind:
    """The mark of a line of history, given the signals that have a `failed` delivery."""
    if record.signal_id is None:
        return Kind.SHIFT if record.cause == Cause.SHIFT else Kind.MISSED
    if record.signal_id in failed:
        return Kind.FAILED
    return Kind.CAUGHT_UP if record.was_catchup else Kind.ON_TIME


def summed(cells: list[Outcomes]) -> str:
    """What became of the ticks in some spans: "23 on time, 1 missed"."""
    more = "or more " if any(each.more for each in cells) else ""
    counts = {
        f"{more}on time": sum(each.on_time for each in cells),
        "caught up": sum(each.caught_up for each in cells),
        "missed": sum(each.missed for each in cells),
        "failed": sum(each.failed for each in cells),
    }
    return ", ".join(f"{number:,} {words}" for words, number in counts.items() if number)
