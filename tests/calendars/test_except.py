import random
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from rhythms.calendars import Except, Rrule
from rhythms.schedule import At, Cron, Every, ScheduleError
from tests.schedule.agreement import assert_ticks, following, utc

DAY = timedelta(days=1)


def test_every_second_tuesday_but_not_on_holidays():
    fortnightly = Rrule("FREQ=WEEKLY;INTERVAL=2", "2028-09-19 09:00", "Europe/Berlin")
    assert following(Except(fortnightly, holidays="de"), "2028-09-20", 2) == [
        "2028-10-17 07:00",
        "2028-10-31 08:00",
    ]
    assert following(Except(fortnightly, holidays="de-sn"), "2028-09-20", 2) == [
        "2028-10-17 07:00",
        "2028-11-14 08:00",
    ]


@pytest.mark.parametrize(
    ("move", "payday"), [("next", "2027-03-30 07:00"), ("previous", "2027-03-25 08:00")]
)
def test_payday_moves_off_good_friday_and_keeps_its_time_of_day(move, payday):
    schedule = Except(Cron("0 9 26 * *", "Europe/Berlin"), holidays="DE", move=move)
    assert following(schedule, "2027-03-01", 2) == [payday, "2027-04-26 07:00"]
    assert (
        schedule.describe() == f"at 09:00 on the 26th of every month, except on holidays in DE "
        f"(moved to the {move} working day), Europe/Berlin"
    )


@pytest.mark.parametrize(
    ("place", "day", "lands"),
    [
        ("MY-02", "2027-04-01", "2027-04-04"),  # Kedah rests on Friday and Saturday.
        ("MY-14", "2027-04-01", "2027-04-02"),
        ("AE", "2021-04-01", "2021-04-04"),  # Its weekend moved in 2022.
        ("AE", "2027-04-01", "2027-04-02"),
        ("CN", "2025-10-10", "2025-10-11"),  # A Saturday that made up for a holiday.
    ],
)
def test_a_tick_moves_to_a_day_that_the_place_works_at_that_date(place, day, lands):
    once = Cron(f"0 9 {int(day[8:])} {int(day[5:7])} *")
    moved = Except(once, dates=day, holidays=place, move="next")
    assert moved.next_occurrence(utc(f"{day} 00:00")) == utc(f"{lands} 09:00")


def test_working_days_are_those_of_the_country():
    thursday = Except(At(utc("2027-07-01 09:00")), dates="2027-07-01", holidays="SA", move="next")
    assert following(thursday, "2027-01-01", 2) == ["2027-07-04 09:00"]


def test_ticks_that_move_onto_another_are_one_tick_even_if_the_clocks_skipped_one():
    nightly = Except(Cron("30 2 * * *", "Europe/Berlin"), weekdays="weekends", move="next")
    assert following(nightly, "2027-03-26 12:00", 2) == ["2027-03-29 00:30", "2027-03-30 00:30"]
    assert nightly.count(utc("2027-03-26 12:00"), utc("2027-03-30")) == 1


def test_a_tick_that_moves_into_a_gap_fires_after_it():
    schedule = Except(Cron("30 0 * * THU", "Africa/Cairo"), dates="2027-04-29", move="next")
    assert following(schedule, "2027-04-25", 1) == ["2027-04-29 22:00"]
    assert (
        schedule.offset_note(utc("2027-04-29 22:00")) == "moved from 00:30, which the clocks skip"
    )


def test_a_window_may_pass_midnight_and_leaves_its_end_alone():
    schedule = Except(Cron("@hourly"), windows="10pm - 6am")
    assert following(schedule, "2027-01-01 20:30", 2) == ["2027-01-01 21:00", "2027-01-02 06:00"]
    assert schedule.describe() == "every hour, except from 22:00 until 06:00, UTC"


def slow_ticks(base, zone, days, window, step, start, end):
    """Look at each of the base's ticks, and drop it, move it or keep it."""
    ticks = set()
    for tick in base.occurrences(start - 12 * DAY, end + 12 * DAY):
        local = tick.astimezone(zone)
        if window and not window[1] <= local.time() < window[0]:
            continue
        if local.date() not in days:
            ticks.add(tick)
        elif step:
            day = local.date()
            while day in days or day.weekday() > 4:
                day += step * DAY
            ticks.add(datetime.combine(day, local.time().replace(fold=0), zone).astimezone(UTC))
    return sorted(tick for tick in ticks if start <= tick <= end)


def test_random_exceptions_agree_with_a_look_at_each_tick():
    chance = random.Random(1)
    anchor = utc("2027-01-01 00:00:00.5")
    bases = [
        Cron("0 6 * * *"),
        Cron("*/30 0-3,23 * * *"),
        Cron("0 1 * * SUN"),
        Every("307m", anchor),
        Every("1d", anchor),
    ]
    changes = [
        ("Europe/Berlin", "2027-03-28"),
        ("Europe/Berlin", "2027-10-31"),
        ("America/Santiago", "2027-04-04"),
        ("America/Nuuk", "2027-03-28"),
        ("Pacific/Auckland", "2027-09-26"),
    ]
    for _ in range(60):
        zone, change = chance.choice(changes)
        base, step = chance.choice(bases).in_zone(zone), chance.choice([0, 1, -1])
        days = {date.fromisoformat(change) + n * DAY for n in chance.sample(range(-4, 5), 4)}
        window = chance.choice([None, (time(23, 15), time(2, 30))])
        windows = window and f"{window[0]}-{window[1]}"
        schedule = Except(
            base, dates=days, windows=windows, move=["drop", "next", "previous"][step]
        )
        start = utc(change) - 6 * DAY * chance.random()
        end = utc(change) + 6 * DAY * chance.random()
        expected = slow_ticks(base, ZoneInfo(zone), days, window, step, start, end)
        assert_ticks(schedule, start, end, expected, chance, 4)


@pytest.mark.parametrize("move", ["drop", "next"])
def test_fifty_years_of_seconds_are_counted_exactly(move):
    start, end = utc("2027-01-04"), utc("2027-01-04") + 2609 * 7 * DAY
    office = Except(Every("1s", start), weekdays="sat,sun", windows="17:00-09:00", move=move)
    assert office.count(start, end) == 2609 * 5 * 8 * 3600


def test_a_schedule_with_nothing_left_has_no_occurrence_but_a_long_break_ends():
    now = utc("2027-01-01")
    nothing = Except(Cron("0 23 * * SUN"), windows="22:00-24:00")
    assert (nothing.next_occurrence(now), nothing.previous_occurrence(now)) == (None, None)
    assert following(Except(Cron("@daily"), dates="2020-01-01..2099-12-31"), "2027-01-01", 1) == [
        "2100-01-01 00:00"
    ]


def test_each_spelling_is_the_same_schedule():
    daily = Cron("@daily")
    assert Except(
        daily,
        dates=["2027-12-25 to 2027-12-26", date(2027, 12, 24)],
        weekdays=["Sunday", "SAT"],
        holidays=["de_be"],
        move="Drop",
    ) == Except(daily, dates="2027-12-24..2027-12-26", weekdays="sat,sun", holidays="DE-BE")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dates": "2027-02-30"}, "not a real date"),
        ({"dates": "2027-01-01 09:00"}, "not a real date"),
        ({"dates": "2027-02-01..2027-01-01"}, "swap them"),
        ({"windows": "22:00"}, "not a daily window"),
        ({"windows": "06:00-06:00"}, "ends as it starts"),
        ({"holidays": "XX"}, "ISO 3166"),
        ({"holidays": "DE-XX"}, "DE-BE"),
        ({"holidays": "DE", "move": "nxet"}, 'did you mean "next"'),
        ({"windows": "22:00-06:00", "move": "next"}, "move needs dates"),
        ({"weekdays": "mon-fri", "move": "next"}, "no working day"),
        ({"dates": "2027-01-01..2030-01-01", "move": "next"}, "at most 366 days"),
    ],
)
def test_a_refusal_names_the_cause(arguments, message):
    with pytest.raises(ScheduleError, match=message) as refusal:
        Except(Cron("@daily"), **arguments)
    assert refusal.value.field == "except"
