import random
from datetime import timedelta

import pytest

from rhythms.schedule import ScheduleError, duration_micros, format_duration, parse_duration


@pytest.mark.parametrize(
    "value",
    [
        "1h30m",
        "90M",
        "1.5 hours",
        " 1 hour, 30 minutes ",
        "1h and 30 min",
        "5400",
        "5400000ms",
        5400,
        5400.0,
        timedelta(minutes=90),
    ],
)
def test_each_spelling_is_the_same_length(value):
    assert parse_duration(value) == timedelta(minutes=90)


def test_a_negative_length_must_be_asked_for():
    assert duration_micros("-30m", signed=True) == -1_800_000_000
    with pytest.raises(ScheduleError, match="negative"):
        parse_duration("-30m")


@pytest.mark.parametrize(
    "value",
    [
        "",
        "soon",
        "1h30",
        "1,5h",
        "1:30",
        "1 month",
        "2y",
        "5 parsecs",
        "9" * 5000,
        "1h" * 5000 + "!",
        True,
        None,
        float("nan"),
        float("inf"),
        10**400,
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_is_not_a_length_is_refused_with_a_remedy(value):
    with pytest.raises(ScheduleError, match="; "):
        parse_duration(value)


@pytest.mark.parametrize(
    "text", ["0s", "100ms", "1.5s", "1m30s", "1h30m", "10d", "-30m", "0.001ms"]
)
def test_a_length_is_written_short(text):
    assert format_duration(parse_duration(text, signed=True)) == text


def test_any_length_reads_back_exactly():
    chance = random.Random(1)
    for _ in range(500):
        length = timedelta(microseconds=chance.randrange(10 ** chance.randint(1, 17)))
        assert parse_duration(format_duration(length)) == length
