import random
from datetime import timedelta

import pytest

from rhythms.schedule import Every, ScheduleError, to_micros
from tests.schedule.agreement import assert_ticks, following, utc

NOON = utc("2027-01-01 12:00")


def test_an_anchor_is_the_first_tick_of_a_grid():
    grid = [NOON + timedelta(seconds=90 * n) for n in range(41)]
    every = Every("90s", anchor=NOON)
    assert_ticks(every, utc("2027-01-01 11:00"), utc("2027-01-01 13:00"), grid, random.Random(1))
    assert every.previous_occurrence(NOON) is None


def test_with_no_anchor_it_counts_from_the_instant_given():
    every = Every(90)
    assert every.next_occurrence(NOON) == utc("2027-01-01 12:01:30")
    assert every.previous_occurrence(NOON) == utc("2027-01-01 11:58:30")
    assert every.count(NOON, utc("2027-01-01 12:03")) == 2
    assert following(every, "2027-01-01 12:00", 2) == ["2027-01-01 12:01", "2027-01-01 12:03"]


def test_anchoring_fixes_a_grid_once_and_leaves_last_run_alone():
    anchored = Every("1h").anchored(to_micros(NOON))
    assert anchored == Every("1h", anchor="2027-01-01T13:00Z")
    assert anchored.anchored(0) is anchored

    follower = Every("1h", anchor="last_run")
    assert follower.anchored(0) is follower
    assert (follower.follows_last_run, anchored.follows_last_run) == (True, False)
    assert follower.next_occurrence(NOON) == utc("2027-01-01 13:00")


def test_a_day_is_24_hours_even_when_the_clocks_change():
    every = Every("1d", anchor="2027-03-27 06:00", timezone="Europe/Berlin")
    assert following(every, "2027-03-27", 2) == ["2027-03-27 05:00", "2027-03-28 05:00"]
    assert every.describe() == "every 1d from 2027-03-27 06:00, Europe/Berlin"


def test_fifty_years_of_the_shortest_interval_are_counted_exactly():
    end = utc("2077-01-01 12:00")
    assert Every("100ms", NOON).count(NOON, end) == (end - NOON).days * 864_000


def test_a_tick_beyond_the_calendar_is_none():
    assert Every("3000000d").anchored(to_micros(NOON)).next_occurrence(NOON) is None


@pytest.mark.parametrize(
    ("interval", "anchor", "field"),
    [
        ("99ms", None, "every"),
        ("soon", None, "every"),
        (60, "noon", "anchor"),
        (60, NOON.replace(tzinfo=None), "anchor"),
    ],
)
def test_a_refusal_names_the_argument(interval, anchor, field):
    with pytest.raises(ScheduleError) as refusal:
        Every(interval, anchor)
    assert refusal.value.field == field
