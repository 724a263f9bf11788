"""Cron against the slow reference, aimed at every kind of change of offset in every zone."""

import random
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from rhythms.schedule import Cron, ScheduleError, to_micros
from rhythms.schedule.offsets import zone_table
from tests.schedule.agreement import TINY, assert_ticks, utc
from tests.schedule.reference import (
    MINUTE,
    ZONES,
    SlowCron,
    changes,
    changes_in_year,
    fires,
    readings,
)

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def random_field(chance, low, high, likely=()):
    def item():
        first, last = sorted(chance.choice([*likely, chance.randint(low, high)]) for _ in range(2))
        step = chance.randint(1, high)
        return chance.choice([f"{first}", f"{last}", f"{first}-{last}", f"{first}-{last}/{step}"])

    return chance.choice(
        ["*", f"*/{chance.randint(1, high)}", item(), item(), f"{item()},{item()}"]
    )


def aimed_at(chance, instant, old, new):
    """An expression whose hours and days are likely to be those that the change touches."""
    walls = [instant + old, instant + new, instant + old - MINUTE, instant + new - MINUTE]
    minute = random_field(chance, 0, 59, [0, 30, walls[0].minute])
    hour = random_field(chance, 0, 23, [wall.hour for wall in walls])
    date = chance.choice(["*", "*", "*", chance.choice(walls).day])
    return f"{minute} {hour} {date} * *"


def check_around(zone, change, chance, expressions):
    instant, old, new = change
    reach = abs(new - old) + HOUR
    clocks = readings(zone, instant - reach, instant + reach)
    for _ in range(expressions):
        expression = aimed_at(chance, *change)
        slow = SlowCron(f"0 {expression}")
        expected = fires(slow.matches, slow.fixed, clocks)
        edges = [instant, instant + old - new]
        cron = Cron(expression, zone)
        assert_ticks(cron, instant - reach, instant + reach, expected, chance, 2, edges)


def on_the_minute(change):
    instant, old, new = change
    return not (instant.second or old % MINUTE or new % MINUTE)


def test_every_zone_agrees_with_the_reference_around_one_of_its_changes():
    chance = random.Random(1)
    for zone in ZONES:
        usable = list(filter(on_the_minute, changes(zone)))
        quiet = utc("2027-06-01"), timedelta(), timedelta()
        check_around(zone, chance.choice(usable or [quiet]), chance, 2)


def test_every_size_of_change_at_every_time_of_day_agrees_with_the_reference():
    chance = random.Random(2)
    kinds = {
        (new - old, (instant + old).time()): (zone, (instant, old, new))
        for zone in ZONES
        for instant, old, new in filter(on_the_minute, changes(zone))
    }
    sizes = {size / HOUR for size, _ in kinds}
    assert {0.5, -0.5, 1, -1, 2, 3, -3, 24} <= sizes
    for zone, change in kinds.values():
        check_around(zone, change, chance, 5)


@pytest.mark.parametrize("year", [2038, 2101, 9998])
@pytest.mark.parametrize(
    "zone", ["Europe/Dublin", "America/Santiago", "Australia/Lord_Howe", "America/Nuuk"]
)
def test_years_beyond_the_listed_changes_agree_with_the_reference(zone, year):
    found = changes_in_year(zone, year)
    assert len(found) == 2
    for change in found:
        check_around(zone, change, random.Random(year), 4)


@pytest.mark.parametrize(
    ("zone", "year"),
    [("Africa/Monrovia", 1972), ("Europe/Berlin", 1893), ("America/New_York", 1883)],
)
def test_seconds_agree_with_the_reference_where_an_offset_is_not_whole_minutes(zone, year):
    chance = random.Random(year)
    [change] = [each for each in changes(zone) if each[0].year == year]
    start, end = change[0] - 6 * MINUTE, change[0] + 6 * MINUTE
    clocks = readings(zone, start, end, timedelta(seconds=1))
    for _ in range(20):
        second = chance.choice(["0", random_field(chance, 0, 59)])
        expression = f"{second} {aimed_at(chance, *change)}"
        slow = SlowCron(expression)
        expected = fires(slow.matches, slow.fixed, clocks)
        assert_ticks(Cron(expression, zone, seconds=True), start, end, expected, chance)


def test_days_agree_with_the_reference_over_years_and_across_centuries():
    chance = random.Random(3)
    for _ in range(100):
        date, weekday, nth = chance.randint(1, 31), chance.randint(0, 7), chance.randint(1, 5)
        dates, weekdays = chance.choice(
            [
                (random_field(chance, 1, 31, [29, 31]), random_field(chance, 0, 7)),
                (random_field(chance, 1, 31), random_field(chance, 0, 7)),
                (chance.choice(["L", "LW", f"{date}W", "1W,31W", f"{date},L"]), "*"),
                ("*", chance.choice([f"{weekday}L", f"{weekday}#{nth}", f"1,{weekday}#{nth}"])),
            ]
        )
        expression = f"0 12 {dates} {random_field(chance, 1, 12, [2])} {weekdays}"
        zone = ZoneInfo(chance.choice(["UTC", "Europe/Berlin", "Pacific/Auckland"]))
        start = datetime(chance.choice([1969, 2026, 2099, 2369, 2399]), 1, 1, tzinfo=UTC)
        end = start + 730 * DAY
        days = filter(
            SlowCron(f"0 {expression}").on_day, (start.date() + n * DAY for n in range(732))
        )
        noons = [datetime.combine(day, time(12), zone).astimezone(UTC) for day in days]
        expected = [noon for noon in noons if start <= noon <= end]
        assert_ticks(Cron(expression, zone.key), start, end, expected, chance)


def test_next_previous_and_count_agree_from_any_instant_in_any_zone():
    chance = random.Random(4)
    for zone in ZONES:
        limits = (0, 59), (0, 23), (1, 28), (1, 12), (0, 7)
        cron = Cron(" ".join(random_field(chance, *each) for each in limits), zone)
        after = utc("2026-01-01") + 400 * DAY * chance.random()

        first = cron.next_occurrence(after.astimezone(ZoneInfo(zone)))
        second = cron.next_occurrence(first)

        assert after < first < second, cron
        assert cron.previous_occurrence(second) == first, cron
        assert cron.previous_occurrence(first) <= after, cron
        assert cron.next_occurrence(first - TINY) == first, cron
        assert cron.count(after, second) == 2, cron


def test_no_two_changes_are_close_enough_to_hide_between_the_probes_for_them():
    for zone in ZONES:
        for (earlier, *_), (later, *_) in pairwise(changes(zone)):
            assert later - earlier > 3 * DAY, (zone, earlier)


@pytest.mark.parametrize(
    ("zone", "year", "month"), [("Australia/Sydney", 4562, 4), ("America/New_York", 3442, 11)]
)
def test_a_repeated_hour_that_the_zone_table_cuts_in_two_agrees(zone, year, month):
    [change] = [each for each in changes_in_year(zone, year) if each[0].month == month]
    instant = to_micros(change[0])
    minutes = range(instant - 3600_000_000, instant + 3600_000_000, 60_000_000)
    assert len(set(map(zone_table(zone).span_at, minutes))) == 3
    check_around(zone, change, random.Random(5), 40)


def test_the_parser_raises_nothing_but_its_own_refusal():
    chance = random.Random(6)
    pieces = [
        *"*****,,--//?#LWH~@0123579",
        "MON",
        "sun",
        "jan",
        "31",
        "59",
        "9" * 30,
        "²",
        "٣",
        "ß",
    ]
    accepted = 0
    for _ in range(10_000):
        fields = ["*"] * 6
        for position in chance.sample(range(6), 2):
            fields[position] = "".join(chance.choices(pieces, k=chance.randint(1, 3)))
        with suppress(ScheduleError):
            cron = Cron(" ".join(fields), seconds=True)
            cron.next_occurrence(utc("2027-01-01"))
            accepted += bool(cron.describe())
    assert accepted > 100


@pytest.mark.parametrize(
    ("zone", "year"),
    [
        ("Europe/Berlin", 1996),
        ("Pacific/Apia", 2011),
        ("Pacific/Kwajalein", 1969),
        ("Pacific/Pitcairn", 1998),
    ],
)
def test_a_search_that_starts_days_from_a_change_and_ends_beyond_it_agrees(zone, year):
    chance = random.Random(year)
    for change in (each for each in changes(zone) if each[0].year == year):
        start, end = change[0] - 5 * DAY, change[0] + 5 * DAY
        clocks = readings(zone, start, end, 15 * MINUTE)
        for _ in range(12):
            _, hour, date, *_ = aimed_at(chance, *change).split()
            expression = f"{chance.choice(['0', '30', '*/30'])} {hour} {date} * *"
            slow = SlowCron(f"0 {expression}")
            expected = fires(slow.matches, slow.fixed, clocks)
            assert_ticks(Cron(expression, zone), start, end, expected, chance, probes=40)
