"""The checks that every kind of schedule must pass."""

import copy
import json
import pickle
from datetime import datetime, timedelta

from rhythms.calendars import schedule_from_json
from rhythms.schedule import from_micros, to_micros

TINY = timedelta(microseconds=1)


def utc(text):
    return datetime.fromisoformat(text + ("Z" if " " in text else " 00:00Z"))


def following(schedule, after, count):
    """The next few occurrences after a UTC time, as short UTC text."""
    occurrences = schedule.occurrences(utc(after))
    return [f"{each:%Y-%m-%d %H:%M}" for _, each in zip(range(count), occurrences, strict=False)]


def assert_ticks(schedule, start, end, expected, chance, probes=6, around=()):
    """Every way to ask gives `expected`, the ticks from `start` to `end`, wherever it begins."""
    assert list(schedule.occurrences(start - TINY, end)) == expected, schedule
    assert schedule.count(start - TINY, end) == len(expected), schedule
    low, high = to_micros(start), to_micros(end) + 1
    described = {
        from_micros(low + at) for group in schedule.pattern(low, high, low) for at in group
    }
    assert sorted(described) == expected, schedule

    points = [start + (end - start) * chance.random() for _ in range(probes)]
    for point in [*around, *chance.sample(expected, min(2, len(expected)))]:
        points += [point - TINY, point, point + TINY]
    for point in (each for each in points if start <= each <= end):
        earlier = [each for each in expected if each < point]
        later = [each for each in expected if each > point]
        ahead, behind = schedule.next_occurrence(point), schedule.previous_occurrence(point)
        assert ahead == later[0] if later else ahead is None or ahead > end, (schedule, point)
        assert behind == earlier[-1] if earlier else behind is None or behind < start, (
            schedule,
            point,
        )
        assert schedule.count(point, end) == len(later), (schedule, point)
        assert schedule.count(start - TINY, point - TINY) == len(earlier), (schedule, point)


def assert_is_a_value(schedule):
    """It survives JSON, pickle and copying as an equal schedule with the same next tick."""
    stored = json.loads(json.dumps(schedule.to_json()))
    after = utc("2027-01-01")
    for twin in (
        schedule_from_json(stored),
        pickle.loads(pickle.dumps(schedule)),
        copy.deepcopy(schedule),
    ):
        assert (twin, hash(twin), twin.to_json()) == (schedule, hash(schedule), stored)
        assert twin.next_occurrence(after) == schedule.next_occurrence(after)
