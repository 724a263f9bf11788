"""Holds the old scheduler's fire times against those of the schedule that replaces it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

from rhythms.deployment.importers.jobs import Comparison, FireTimes
from rhythms.schedule import Schedule, from_micros, to_micros
from rhythms.schedule.offsets import zone_table

YEAR = timedelta(days=366)
# An hourly job is compared in full. The old schedulers take minutes to list a year of minutes.
MOST_FIRES = 10_000
SAMPLE = 2_000
_AROUND_A_CHANGE = timedelta(hours=3)


def compare(theirs: FireTimes, ours: Schedule, now: datetime, tolerance: timedelta) -> Comparison:
    """The fires that only one side has in the year after `now`."""
    sampled = ours.count(now, now + YEAR) > MOST_FIRES
    fires, only_before, only_now = 0, [], []
    for after, until in _samples(ours, now) if sampled else [(now, now + YEAR)]:
        expected = list(ours.occurrences(after, until))
        # The limit ends a scheduler that gives the same instant again and again.
        listed = _up_to(until + tolerance, islice(theirs(after), len(expected) + MOST_FIRES))
        before, added = _unmatched(listed, expected, tolerance)
        fires += sum(each <= until for each in listed)
        only_before += [each for each in before if each <= until]
        only_now += added
    return Comparison(fires, sampled, only_before, only_now)


def _samples(ours: Schedule, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    *_, covered = islice(ours.occurrences(now), SAMPLE)
    yield now, covered
    for start, _, _ in zone_table(ours.timezone).split(to_micros(now), to_micros(now + YEAR)):
        change = from_micros(start)
        if change > now and change + _AROUND_A_CHANGE > covered:
            yield max(covered, change - _AROUND_A_CHANGE), change + _AROUND_A_CHANGE


def _up_to(last: datetime, times: Iterator[datetime]) -> list[datetime]:
    return list(takewhile(last.__ge__, (each.astimezone(UTC) for each in times)))


def _unmatched(
    left: Sequence[datetime], right: Sequence[datetime], tolerance: timedelta
) -> tuple[list[datetime], list[datetime]]:
    only_left, only_right, i, j = [], [], 0, 0
    while i < len(left) and j < len(right):
        if abs(left[i] - right[j]) <= tolerance:
            i, j = i + 1, j + 1
        elif left[i] < right[j]:
            only_left.append(left[i])
            i += 1
        else:
            only_right.append(right[j])
            j += 1
    return [*only_left, *left[i:]], [*only_right, *right[j:]]
