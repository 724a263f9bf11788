"""Counting ticks that may coincide, by looking at each kind of day once."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, filterfalse, islice

from rhythms.schedule import Micros
from rhythms.schedule.base import Group, Pattern
from rhythms.schedule.units import DAY, Day

# A group with this many ticks is worth not listing again.
_DENSE = 16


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
    # Kinds of day mostly differ in a few ticks or in a grid's phase, so they are sorted by their
    # dense groups, and those are listed once for all that share them.
    is_dense = cache(_is_dense)
    alike: dict[Pattern, list[Pattern]] = {}
    for pattern in kinds:
        alike.setdefault(tuple(filter(is_dense, pattern)), []).append(pattern)
    total = 0
    for dense, patterns in alike.items():
        size = _sizer(frozenset(chain.from_iterable(dense)))
        total += sum(size(filterfalse(is_dense, pattern)) * kinds[pattern] for pattern in patterns)
    return total


def _is_dense(group: Group) -> bool:
    return not isinstance(group, range) and len(list(islice(group, _DENSE))) == _DENSE


def _sizer(listed: frozenset[int]) -> Callable[[Iterable[Group]], int]:
    """A function that counts the ticks of `listed` together with those of some more groups."""
    shared = cache(partial(_shared, listed))

    def size(more: Iterable[Group]) -> int:
        groups = list(more)
        # A short interval has too many ticks to list, and a range knows its length and members.
        grid = max((each for each in groups if isinstance(each, range)), key=len, default=range(0))
        rest = frozenset(chain.from_iterable(each for each in groups if each is not grid)) - listed
        return len(listed) + len(rest) + len(grid) - shared(grid) - _shared(rest, grid)

    return size


def _shared(ticks: frozenset[int], grid: range) -> int:
    if len(grid) <= len(ticks):
        return len(ticks.intersection(grid))
    return sum(tick in grid for tick in ticks)
