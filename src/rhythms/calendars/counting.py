"""Counting ticks that may coincide, by looking at each kind of day once."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain

from rhythms.schedule import Micros
from rhythms.schedule.base import Pattern
from rhythms.schedule.units import DAY, Day


def count_on_days(
    pattern_of: Callable[[Micros, Micros, Micros], Pattern],
    days: Iterable[Day],
    after: Micros,
    until: Micros,
) -> int:
    """The number of distinct ticks in (after, until] that fall on the given UTC days."""
    kinds = Counter(
        pattern_of(max(day * DAY, after + 1), min(day * DAY + DAY, until + 1), day * DAY)
        for day in days
    )
    return sum(_size(pattern) * times for pattern, times in kinds.items())


def _size(pattern: Pattern) -> int:
    # A short interval has too many ticks to list, and a range knows its length and its members.
    grid = max((each for each in pattern if isinstance(each, range)), key=len, default=range(0))
    others = set(chain.from_iterable(each for each in pattern if each is not grid))
    return len(grid) + sum(tick not in grid for tick in others)
