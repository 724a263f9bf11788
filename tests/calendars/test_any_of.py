import random
from datetime import timedelta

import pytest

from rhythms.calendars import AnyOf, Between, Except, Rrule, Sun
from rhythms.schedule import At, Cron, Every, Period, ScheduleError, to_micros
from tests.schedule.agreement import TINY, assert_ticks, following, utc

ANCHOR = utc("2027-01-01")
PARTS = [
    Cron("*/20 1-3 * * *"),
    Cron("30 2 * * *"),
    Cron("0 * * * SUN", "America/New_York"),
    Cron("15,45 0 2 * * *", seconds=True),
    Period("daily", "03:00"),
    Every("90m", ANCHOR),
    Every("100m", ANCHOR + TINY),
    Every("2h", ANCHOR),
    At(utc("2027-03-28 01:00")),
    Rrule("FREQ=HOURLY;INTERVAL=5", "2027-01-01"),
    Sun(Period("daily"), "sunrise", 52.5, 13.4, latest="06:00"),
    Between(Cron("@hourly"), "2027-03-28", "2027-10-30"),
    Except(Cron("0 */3 * * *"), weekdays="sun", windows="05:00-07:00", move="previous"),
]


def test_times_that_coincide_are_one_tick():
    both = AnyOf([Cron("0 6,12 * * *"), Period("daily", "noon")])
    assert following(both, "2027-01-01", 3) == [
        "2027-01-01 06:00",
        "2027-01-01 12:00",
        "2027-01-02 06:00",
    ]
    assert both.describe() == "at 06:00 and 12:00 every day; and at 12:00 every day, UTC"


def test_any_mix_of_kinds_gives_the_union_of_their_ticks_across_changes_of_offset():
    chance = random.Random(1)
    for _ in range(60):
        union = AnyOf(chance.sample(PARTS, 3), "Europe/Berlin")
        start = utc(chance.choice(["2027-03-26", "2027-10-29"])) + timedelta(
            hours=chance.random() * 24
        )
        end = start + timedelta(days=3)
        ticks = {tick for part in union.schedules for tick in part.occurrences(start, end)}
        assert_ticks(union, start, end, sorted(ticks), chance, 3)


def test_fifty_years_of_dense_schedules_are_counted_exactly():
    end = utc("2077-01-01")
    seconds = (end - ANCHOR).days * 86400
    union = AnyOf([Cron("*/5 * * * * *", "Europe/Berlin", seconds=True), Every("7s", ANCHOR)])
    assert union.count(ANCHOR, end) == seconds // 5 + seconds // 7 - seconds // 35


def test_a_few_ticks_that_differ_each_day_are_counted_beside_dense_ones():
    sun = Sun(Period("daily", timezone="Europe/Berlin"), "sunrise", 52.52, 13.40)
    dense = [Cron("*/5 * * * * *", seconds=True), Every("7s", ANCHOR)]
    end = utc("2032-01-01")
    seconds = (end - ANCHOR).days * 86400
    sunrises = [(tick - ANCHOR) // timedelta(seconds=1) for tick in sun.occurrences(ANCHOR, end)]
    own = sum(1 for second in sunrises if second % 5 and second % 7)
    total = AnyOf([*dense, sun], "Europe/Berlin").count(ANCHOR, end)
    assert total == seconds // 5 + seconds // 7 - seconds // 35 + own


def test_an_interval_among_them_keeps_its_own_grid():
    union = AnyOf([Every("50m"), Cron("@hourly")])
    expected = ["2027-01-01 00:50", "2027-01-01 01:00", "2027-01-01 01:40"]
    assert following(union, "2027-01-01", 3) == expected
    assert union.anchored(to_micros(ANCHOR)).schedules[0] == Every("50m", utc("2027-01-01 00:50"))


def test_a_default_zone_reaches_only_the_schedules_that_state_none():
    union = AnyOf([Cron("0 6 * * *", "Asia/Tokyo"), Cron("0 7 * * *")]).in_zone("Europe/Berlin")
    assert (
        union.describe() == "at 06:00 every day (Asia/Tokyo); and at 07:00 every day, Europe/Berlin"
    )


@pytest.mark.parametrize(
    "parts", [[], ["0 6 * * *"], [Every(60, "last_run")], [Cron("@daily")] * 101]
)
def test_what_cannot_be_joined_is_refused(parts):
    with pytest.raises(ScheduleError) as refusal:
        AnyOf(parts)
    assert refusal.value.field == "schedules"
