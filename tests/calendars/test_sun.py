import random
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from astral import Observer
from astral.sun import elevation

from rhythms.calendars import Sun
from rhythms.schedule import Cron, Period, ScheduleError
from tests.schedule.agreement import assert_ticks, utc

PLACES = {
    "Berlin": (52.52, 13.40, "Europe/Berlin"),
    "Quito": (-0.18, -78.47, "America/Guayaquil"),
    "Tromsø": (69.65, 18.96, "Europe/Oslo"),
    "Reykjavik": (64.15, -21.94, "Atlantic/Reykjavik"),
    "Delhi": (28.61, 77.21, "Asia/Kolkata"),
    "Apia": (-13.83, -171.77, "Pacific/Apia"),
    "Auckland in UTC": (-36.85, 174.76, "UTC"),
}
DAY = timedelta(days=1)


def sun(place, event="sunrise", period="daily", phase="07:00", **arguments):
    latitude, longitude, zone = PLACES[place]
    return Sun(Period(period, phase, zone), event, latitude, longitude, **arguments)


def local_ticks(schedule, first_day, days):
    zone = ZoneInfo(schedule.timezone)
    start = datetime.combine(date.fromisoformat(first_day), time(), zone)
    ticks = schedule.occurrences(
        start - timedelta(seconds=1), start + days * DAY - timedelta(seconds=1)
    )
    return [tick.astimezone(zone) for tick in ticks]


@pytest.mark.parametrize(
    ("place", "event", "day", "expected"),
    [
        ("Berlin", "sunrise", "2027-06-21", "04:43"),
        ("Berlin", "sunrise", "2027-12-21", "08:15"),
        ("Berlin", "sunset", "2027-06-21", "21:33"),
        ("Quito", "sunrise", "2027-03-20", "06:18"),
        ("Delhi", "sunrise", "2027-05-17", "05:29"),
        ("Quito", "noon", "2027-03-20", "12:21"),
    ],
)
def test_a_tick_is_within_two_minutes_of_the_known_time(place, event, day, expected):
    [tick] = local_ticks(sun(place, event), day, 1)
    assert (
        abs(tick.replace(tzinfo=None) - datetime.fromisoformat(f"{day} {expected}")).seconds < 120
    )


@pytest.mark.parametrize("place", ["Berlin", "Quito", "Apia", "Auckland in UTC"])
@pytest.mark.parametrize(("event", "degrees"), [("sunrise", -0.8), ("dusk", -6)])
def test_the_sun_stands_where_the_event_says(place, event, degrees):
    observer = Observer(*PLACES[place][:2])
    for tick in local_ticks(sun(place, event), "2027-03-15", 30):
        assert elevation(observer, tick, with_refraction=False) == pytest.approx(degrees, abs=0.2)


@pytest.mark.parametrize("longitude", [-100, -85, 77.21, 90, 105])
@pytest.mark.parametrize("event", ["dawn", "sunrise", "sunset", "dusk"])
def test_no_day_is_lost_where_the_event_drifts_across_midnight_in_utc(event, longitude):
    schedule = Sun(Period("daily", "12:00", "UTC"), event, 40, longitude)
    ticks = local_ticks(schedule, "2027-01-01", 365)
    drift = [abs(later - earlier - DAY) for earlier, later in pairwise(ticks)]
    assert max(drift) < timedelta(minutes=4)


@pytest.mark.parametrize("day", ["2027-12-21", "2027-06-21"], ids=["polar night", "midnight sun"])
def test_the_phase_holds_when_the_sun_does_not_rise(day):
    assert [tick.time() for tick in local_ticks(sun("Tromsø", offset="-30m"), day, 2)] == [
        time(7)
    ] * 2


@pytest.mark.parametrize("place", ["Berlin", "Quito", "Tromsø"])
def test_every_day_of_a_year_has_one_tick_within_its_bounds(place):
    schedule = sun(place, phase="09:00", offset="-30m", earliest="05:30", latest="08:00")
    ticks = local_ticks(schedule, "2027-01-01", 365)
    assert [tick.date() for tick in ticks] == [date(2027, 1, 1) + n * DAY for n in range(365)]
    assert all(time(5, 30) <= tick.time() <= time(8) for tick in ticks)


def test_a_sunset_after_midnight_is_followed_there_and_bounds_may_pass_midnight():
    [tick] = local_ticks(sun("Reykjavik", "sunset"), "2027-06-22", 1)
    assert time(0) < tick.time() < time(0, 10)
    late = sun("Berlin", "sunset", offset="4h", earliest="22:00", latest="01:00")
    assert [tick.time() for tick in local_ticks(late, "2027-06-22", 1)] == [time(1)]
    assert [tick.time() for tick in local_ticks(late, "2027-12-22", 1)] == [time(22)]


@pytest.mark.parametrize(
    ("place", "event", "bounds"),
    [
        ("Berlin", "sunrise", {"latest": "20:00"}),
        ("Berlin", "sunset", {"earliest": "05:00"}),
        ("Auckland in UTC", "sunrise", {"earliest": "16:00"}),
    ],
)
def test_a_bound_far_from_the_event_changes_nothing(place, event, bounds):
    assert local_ticks(sun(place, event, **bounds), "2027-06-01", 3) == local_ticks(
        sun(place, event), "2027-06-01", 3
    )


def test_whatever_the_offset_and_bounds_there_is_one_tick_a_cycle():
    chance = random.Random(1)
    start, end = utc("2027-03-01"), utc("2027-06-01")
    for _ in range(25):
        earliest, latest, phase = (f"{chance.randrange(24)}:00" for _ in range(3))
        schedule = sun(
            chance.choice(list(PLACES)),
            chance.choice(["dawn", "sunrise", "noon", "sunset", "dusk"]),
            phase=phase,
            offset=chance.randint(-12, 12) * 3600,
            earliest=chance.choice([None, earliest]),
            latest=chance.choice([None, latest]),
        )
        ticks = list(schedule.occurrences(start, end))
        assert abs(len(ticks) - (end - start).days) <= 2, schedule
        assert all(later - earlier < 3 * DAY for earlier, later in pairwise(ticks)), schedule
        assert_ticks(schedule, ticks[0], ticks[-1], ticks, chance, 3)


def test_a_weekly_period_keeps_its_days_and_fifty_years_are_counted_exactly():
    weekly = sun("Tromsø", period="weekly", phase="mon,thu 07:00")
    assert {f"{tick:%a}" for tick in local_ticks(weekly, "2027-01-01", 200)} == {"Mon", "Thu"}
    assert weekly.count(utc("2027-01-02"), utc("2027-01-02") + 2609 * 7 * DAY) == 2 * 2609


def test_a_day_that_the_zone_skips_has_no_tick():
    assert [tick.day for tick in local_ticks(sun("Apia"), "2011-12-28", 5)] == [28, 29, 31, 1]


def test_it_describes_itself():
    schedule = sun("Berlin", offset="-30m", earliest="5:30am", latest="08:00")
    assert (
        schedule.describe() == "30m before sunrise every day (at 52.52, 13.4), "
        "no earlier than 05:30, no later than 08:00, Europe/Berlin"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"period": Period("hourly")}, "daily or weekly"),
        ({"period": Cron("@daily")}, "daily or weekly"),
        ({"event": "sunrize"}, 'did you mean "sunrise"'),
        ({"latitude": 91}, "-90 to 90"),
        ({"longitude": "13,4"}, "-180 to 180"),
        ({"latitude": float("nan")}, "-90 to 90"),
        ({"offset": "13h"}, "-12h to 12h"),
        ({"earliest": "early"}, "not a time of day"),
    ],
)
def test_a_refusal_names_the_cause(change, message):
    arguments = {"period": Period("daily"), "event": "sunrise", "latitude": 0, "longitude": 0}
    with pytest.raises(ScheduleError, match=message) as refusal:
        Sun(**arguments | change)
    assert refusal.value.field == "entrainment"


def test_nautical_dusk_in_berlin():
    schedule = Sun(Period("daily"), "Nautical Dusk", 52.5, 13.4)
    tick = schedule.next_occurrence(utc("2027-03-01"))
    assert abs(tick - utc("2027-03-01 17:59")) <= timedelta(seconds=30)
    assert schedule.describe().startswith("at nautical dusk every day")
    assert Sun(Period("daily"), "civil_dusk", 52.5, 13.4).event == "dusk"


@pytest.mark.parametrize("place", ["Berlin", "Delhi", "Auckland in UTC"])
@pytest.mark.parametrize("half", ["dawn", "dusk"])
@pytest.mark.parametrize(("kind", "degrees"), [("nautical", -12), ("astronomical", -18)])
def test_a_twilight_is_when_the_sun_is_at_its_depth(place, half, kind, degrees):
    observer = Observer(*PLACES[place][:2])
    for tick in local_ticks(sun(place, f"{kind}_{half}"), "2027-02-01", 80):
        now, later = (elevation(observer, at, False) for at in (tick, tick + timedelta(minutes=5)))
        assert now == pytest.approx(degrees, abs=0.1)
        assert (later > now) == (half == "dawn")
