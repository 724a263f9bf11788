from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rhythms.schedule import Cron, ScheduleError
from tests.schedule.agreement import following, utc


@pytest.mark.parametrize(
    ("expression", "zone", "after", "expected"),
    [
        pytest.param(
            "30 * * * *",
            "Europe/Helsinki",
            "2017-10-29 01:45",
            ["2017-10-29 02:30", "2017-10-29 03:30"],
            id="never in the past from the second pass",
        ),
        pytest.param(
            "30 2 * * *",
            "Europe/Berlin",
            "2027-03-27 12:00",
            ["2027-03-28 01:00", "2027-03-29 00:30"],
            id="a skipped time fires once after the gap",
        ),
        pytest.param(
            "0,30 2,3 * * *",
            "Europe/Berlin",
            "2027-03-27 12:00",
            ["2027-03-28 01:00", "2027-03-28 01:30"],
            id="times that land together are one tick",
        ),
        pytest.param(
            "30 2 * * *",
            "Europe/Berlin",
            "2027-10-30 12:00",
            ["2027-10-31 00:30", "2027-11-01 01:30"],
            id="a repeated time fires on its first pass",
        ),
        pytest.param(
            "30 2 * * *",
            "Europe/Berlin",
            "2027-10-31 01:10",
            ["2027-11-01 01:30"],
            id="even if the search starts in the second",
        ),
        pytest.param(
            "*/30 * * * *",
            "Europe/Athens",
            "2013-10-26 23:45",
            [f"2013-10-27 {time}" for time in ("00:00", "00:30", "01:00", "01:30")],
            id="a wildcard fires on both passes",
        ),
        pytest.param(
            "0 0 * * *",
            "America/Santiago",
            "2022-09-10 12:00",
            ["2022-09-11 04:00", "2022-09-12 03:00"],
            id="a day with no midnight",
        ),
        pytest.param(
            "0 12 * * *",
            "Pacific/Apia",
            "2011-12-29 12:00",
            ["2011-12-29 22:00", "2011-12-30 22:00", "2011-12-31 22:00"],
            id="a skipped day is not made up for",
        ),
        pytest.param(
            "0 9 */2 * 1",
            "UTC",
            "2027-01-01",
            ["2027-01-11 09:00", "2027-01-25 09:00", "2027-02-01 09:00"],
            id="odd-dated Mondays",
        ),
        pytest.param(
            "30 6 31 2 1",
            "UTC",
            "2027-02-16",
            ["2027-02-22 06:30", "2028-02-07 06:30"],
            id="Mondays in February",
        ),
        pytest.param(
            "0 0 29 2 */7",
            "UTC",
            "2089-01-01",
            ["2128-02-29 00:00"],
            id="forty years to a leap day on a Sunday",
        ),
        pytest.param(
            "*/90 6 * * FRI-SUN",
            "UTC",
            "2027-01-02 12:00",
            ["2027-01-03 06:00", "2027-01-08 06:00"],
            id="a step larger than its range",
        ),
    ],
)
def test_hard_cases(expression, zone, after, expected):
    assert following(Cron(expression, zone), after, len(expected)) == expected


def test_the_thirtieth_of_february_parses_and_never_comes():
    never, now = Cron("0 0 30 2 *", "Europe/Berlin"), utc("2027-01-01")
    assert never.next_occurrence(now) is None
    assert never.previous_occurrence(now) is None
    assert never.count(now, utc("2077-01-01")) == 0


def test_a_clock_that_jumps_fifty_years_gets_the_exact_count():
    start, end = utc("2027-01-01"), utc("2077-01-01")
    every_five_seconds = Cron("*/5 * * * * *", "Europe/Berlin", seconds=True)
    assert every_five_seconds.count(start, end) == (end - start) // timedelta(seconds=5)
    assert Cron("30 2 * * *", "Europe/Berlin").count(start, end) == (end - start).days
    assert every_five_seconds.count(end, start) == 0


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/Los_Angeles"])
def test_the_ends_of_the_calendar_have_no_occurrence_beyond_them(zone):
    cron = Cron("* * * * *", zone)
    first, last = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    assert cron.next_occurrence(last) is None
    assert cron.previous_occurrence(first) is None
    assert cron.next_occurrence(first) - first <= timedelta(minutes=1)
    assert last - cron.previous_occurrence(last) <= timedelta(minutes=1)


def test_an_instant_in_the_schedules_own_zone_keeps_its_fold_and_the_answer_is_in_utc():
    cron = Cron("45 * * * *", "Europe/Berlin")
    half_past_two = datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    assert cron.next_occurrence(half_past_two) == utc("2027-10-31 00:45")
    assert cron.next_occurrence(half_past_two.replace(fold=1)) == utc("2027-10-31 01:45")
    assert cron.next_occurrence(half_past_two.replace(month=7)).tzinfo is UTC


def test_threads_share_a_schedule_while_its_tables_fill_and_empty():
    cron = Cron("0 6 1 * MON", "Europe/Lisbon")
    instants = [utc("2000-01-01") + timedelta(days=397 * n % 40_000) for n in range(300)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(cron.next_occurrence, instants))
    assert together == [cron.next_occurrence(each) for each in instants]


def test_the_occurrences_that_a_change_of_offset_touches_are_marked():
    def notes(expression, after):
        cron = Cron(expression, "Europe/Berlin")
        return [cron.offset_note(utc(each)) for each in following(cron, after, 3)]

    assert notes("30 2 * * *", "2027-03-27") == [
        None,
        "moved from 02:30, which the clocks skip",
        None,
    ]
    assert notes("30 * * * *", "2027-10-31") == [
        "the first of two times that the clocks show 02:30",
        "the second time that the clocks show 02:30",
        None,
    ]


def test_a_new_phase_keeps_the_days():
    weekdays = Cron("0 6 * * MON-FRI", "Europe/Berlin")
    assert weekdays.with_phase("6:30 pm") == Cron("30 18 * * MON-FRI", "Europe/Berlin")
    assert Cron("@weekly").with_phase("06:00:30") == Cron("30 0 6 * * 0", seconds=True)
    with pytest.raises(ScheduleError, match="give a whole new schedule") as refusal:
        Cron("*/5 * * * *").with_phase("06:30")
    assert refusal.value.field == "phase"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("0 22-2 * * *", "the hour range 22-2 wraps past midnight; write 22-23,0-2"),
        ("0 22-4/2 * * *", "write 22,0,2,4"),
        ("0 0 * * FRI-MON", "write FRI-SAT,SUN-MON"),
        ("0 0 * nov-feb *", "write NOV-DEC,JAN-FEB"),
        ("0 24 * * *", 'the hour "24" is out of range; write 0 to 23'),
        ("0 0 * * 1/2", "write 1-6/2 or 1-7/2"),
        ("5/90 * * * *", "use an interval"),
        ("0 0 L * MON", 'the other day field cannot be "MON"'),
        ("0 0 */2 * 5L", 'the other day field cannot be "*/2"'),
        ("0 0 ? * 2", "Quartz counts Sunday as 1"),
        ("0 0 L-31 * *", "is before the 1st"),
        ("H 0 * * *", "jitter"),
        ("0~30 0 * * *", "jitter"),
        ("0 0 * * MONDAY", "names have three letters, as in MON"),
        ("0 0 6 * * *", "seconds: true"),
        ("0 0 6 * * * 2027", "has 7 fields"),
        ("0 6 * * * /bin/backup", "leave out any command"),
        ("0 6 a.yaml jobs a.yaml jobs a.yaml jobs", "put the expression in quotes"),
        ("CRON_TZ=Europe/Berlin 0 6 * * *", "leave out the variable"),
        ("@dayly", 'did you mean "@daily"?'),
        ("@reboot", "names no time"),
        ("0 0 * * \x1b[0m", '"\\x1b[0m"'),
        ("1," * 500 + "1 * * * *", "at most 1,000 characters"),
        (5, "is not text"),
    ],
)
def test_a_refusal_names_the_cause_and_the_remedy(expression, message):
    with pytest.raises(ScheduleError) as refusal:
        Cron(expression)
    assert message in str(refusal.value)
    assert refusal.value.field == "cron"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 6 * * *", "at 06:00 every day"),
        ("0 9 1 * MON", "at 09:00 on the 1st, and on every Monday"),
        ("0 9 */2 * MON", "at 09:00 on every odd date, but only if it is a Monday"),
        ("0 9 1-31 * MON", "at 09:00 every day"),
        ("30 6 31 2 1", "at 06:30 on the 31st, and on every Monday, in February"),
        ("0 8,18 * * 1-5", "at 08:00 and 18:00 on Monday to Friday"),
        ("0 0 31 * *", "at 00:00 on the 31st of every month that has one"),
        ("@yearly", "at 00:00 on the 1st of January"),
        (
            "0 0 15W,L * *",
            "at 00:00 on the weekday nearest the 15th and the last day of every month",
        ),
        ("0 0 * 3-5 2#2,5L", "at 00:00 on the second Tuesday and the last Friday of March to May"),
        ("* * * * *", "every minute"),
        (
            "*/15 9-17 * * SAT,SUN",
            "every 15 minutes from 09:00 to 17:45, on every Saturday and Sunday",
        ),
        ("*/25 * * * *", "at minutes 0, 25 and 50 of every hour"),
        ("@hourly", "every hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("15 */3 * * *", "at minute 15, every 3 hours"),
        ("30 8-18 * * *", "at minute 30 of every hour from 08:30 to 18:30"),
        ("*/5 6,18 * 7 *", "every 5 minutes in hours 6 and 18, every day in July"),
        ("*/10 * * * * *", "every 10 seconds"),
        ("30 * * * * *", "at second 30, every minute"),
        ("* 5 * * * *", "every second, in minute 5 of every hour"),
        ("*/5 */10 * * * *", "every 5 seconds, in minutes 0, 10, 20, 30, 40 and 50 of every hour"),
    ],
)
def test_a_schedule_describes_itself(expression, words):
    cron = Cron(expression, "Europe/Berlin", seconds=len(expression.split()) == 6)
    assert cron.describe() == f"{words}, Europe/Berlin"


def test_days_before_the_last():
    cron = Cron("0 9 L-4 * *")
    assert following(cron, "2027-01-01", 2) == ["2027-01-27 09:00", "2027-02-24 09:00"]
    assert cron.describe() == "at 09:00 on the 5th last day of every month, UTC"
    # Only a month of 31 days has a day that is 30 before its last.
    assert following(Cron("0 9 l-30 * *"), "2027-01-02", 1) == ["2027-03-01 09:00"]
    assert following(Cron("0 9 L-29 2 *"), "2027-01-01", 1) == []
