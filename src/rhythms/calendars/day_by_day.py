"""Schedules that can list their times one day at a time."""

from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from rhythms.schedule.base import Pattern
from rhythms.schedule.daylight import WallSchedule
from rhythms.schedule.units import DAY, NEVER, Day, Wall


@dataclass(frozen=True, eq=False, slots=True)
class Times:
    """Sorted times of day in microseconds. Many days share one, so it compares by identity."""

    values: tuple[int, ...]


class DayByDay(WallSchedule):
    """A schedule of the times that `days` lists, between the wall times `_first` and `_last`."""

    _first: Wall
    _last: Wall

    @abstractmethod
    def days(self, first: Day, last: Day, step: int) -> Iterator[tuple[Day, Times]]:
        """The days from `first` to `last` that have times; latest first if `step` is -1."""

    def next_wall(self, wall: Wall) -> Wall:
        for midnight, times, start, stop in self._slices(wall, NEVER, 1):
            if start < stop:
                return midnight + times.values[start]
        return NEVER

    def previous_wall(self, wall: Wall) -> Wall:
        for midnight, times, start, stop in self._slices(-NEVER, wall + 1, -1):
            if start < stop:
                return midnight + times.values[stop - 1]
        return -NEVER

    def count_walls(self, low: Wall, high: Wall) -> int:
        return sum(stop - start for _, _, start, stop in self._slices(low, high, 1))

    def wall_pattern(self, low: Wall, high: Wall, origin: Wall) -> Pattern:
        return tuple(
            _Slice(times, start, stop, midnight - origin)
            for midnight, times, start, stop in self._slices(low, high, 1)
        )

    def _slices(self, low: Wall, high: Wall, step: int) -> Iterator[tuple[Wall, Times, int, int]]:
        """Each day's midnight and times, with the indices of those from `low` up to `high`."""
        first, last = max(low, self._first), min(high - 1, self._last)
        if first <= last:
            for day, times in self.days(first // DAY, last // DAY, step):
                midnight = day * DAY
                start = bisect_left(times.values, first - midnight)
                yield midnight, times, start, bisect_right(times.values, last - midnight)


@dataclass(frozen=True, slots=True)
class _Slice:
    """Some of one day's times, as a group of a `Pattern`."""

    times: Times
    start: int
    stop: int
    midnight: int

    def __iter__(self) -> Iterator[int]:
        return (self.midnight + time for time in self.times.values[self.start : self.stop])
