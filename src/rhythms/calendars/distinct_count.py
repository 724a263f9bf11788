"""Counts distinct ticks of overlapping schedules, expanding each daily pattern only once."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, filterfalse, islice

from rhythms.schedule import Micros
from rhythms.schedule.base import Group, Pattern
from rhythms.schedule.units import DAY, Day

# A group with at least this many ticks is dense: it is expanded once, and the result is reused.
_DENSE = 16


def count_distinct(
    pattern_of: Callable[[Micros, Micros, Micros], Pattern],
    days: Iterable[Day],
    after: Micros,
    until: Micros,
) -> int:
    """The number of distinct ticks in (after, until] that fall on the given UTC days."""
    days_by_pattern = Counter(
        pattern_of(max(day * DAY, after + 1), min(day * DAY + DAY, until + 1), day * DAY)
        for day in days
    )
    # Patterns mostly differ only in a few ticks or in an interval's phase. Group them by their
    # dense groups, and expand those once.
    is_dense = cache(_is_dense)
    alike: dict[Pattern, list[Pattern]] = {}
    for pattern in days_by_pattern:
        alike.setdefault(tuple(filter(is_dense, pattern)), []).append(pattern)
    total = 0
    for dense, patterns in alike.items():
        size = _union_counter(frozenset(chain.from_iterable(dense)))
        total += sum(
            size(filterfalse(is_dense, pattern)) * days_by_pattern[pattern] for pattern in patterns
        )
    return total


def _is_dense(group: Group) -> bool:
    return not isinstance(group, range) and len(list(islice(group, _DENSE))) == _DENSE


def _union_counter(listed: frozenset[int]) -> Callable[[Iterable[Group]], int]:
    """A function that gives the size of the union of `listed` and some more groups."""
    shared = cache(partial(_shared, listed))

    def size(more: Iterable[Group]) -> int:
        groups = list(more)
        # Never expand the longest range: its length and membership can be computed.
        grid = max((each for each in groups if isinstance(each, range)), key=len, default=range(0))
        rest = frozenset(chain.from_iterable(each for each in groups if each is not grid)) - listed
        return len(listed) + len(rest) + len(grid) - shared(grid) - _shared(rest, grid)

    return size


def _shared(ticks: frozenset[int], grid: range) -> int:
    if len(grid) <= len(ticks):
        return len(ticks.intersection(grid))
    return sum(tick in grid for tick in ticks)
