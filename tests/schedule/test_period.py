from datetime import time

import pytest

from rhythms.schedule import Every, Period, ScheduleError, to_micros
from tests.schedule.agreement import following, utc


@pytest.mark.parametrize(
    ("period", "spellings", "canonical", "expected"),
    [
        ("hourly", [":15", 15, "15", "00:15"], ":15", ["01-01 00:15", "01-01 01:15"]),
        ("hourly", [None, 0], ":00", ["01-01 01:00"]),
        (
            "daily",
            ["06:00", "6:00", "6am", " 6 A.M. ", time(6)],
            "06:00",
            ["01-01 06:00", "01-02 06:00"],
        ),
        ("Daily", ["18:30", "6:30 pm", "6:30PM"], "18:30", ["01-01 18:30"]),
        ("daily", ["06:00:30"], "06:00:30", ["01-01 06:00"]),
        ("daily", [None, "12am", "midnight"], "00:00", ["01-02 00:00"]),
        (
            "weekly",
            ["mon 06:00", "Monday 6am", "Mondays at 6 am"],
            "mon 06:00",
            ["01-04 06:00", "01-11 06:00"],
        ),
        (
            "weekly",
            ["mon,thu 06:00", "Thurs, Mon 6:00"],
            "mon,thu 06:00",
            ["01-04 06:00", "01-07 06:00"],
        ),
        (
            "weekly",
            ["mon-fri 06:00", "weekdays 6am"],
            "mon-fri 06:00",
            ["01-01 06:00", "01-04 06:00"],
        ),
        (
            "weekly",
            ["fri-sun", "sun,sat,fri 0:00"],
            "fri-sun 00:00",
            ["01-02 00:00", "01-03 00:00", "01-08 00:00"],
        ),
        ("monthly", ["1 06:00", "1st 6am", "01 6 am"], "1 06:00", ["01-01 06:00", "02-01 06:00"]),
        ("monthly", ["last 18:00", "LAST 6pm"], "last 18:00", ["01-31 18:00", "02-28 18:00"]),
        ("monthly", [31, "31 00:00"], "31 00:00", ["01-31 00:00", "03-31 00:00"]),
        (
            "monthly",
            ["last, 15, 2 noon"],
            "2,15,last 12:00",
            ["01-02 12:00", "01-15 12:00", "01-31 12:00"],
        ),
    ],
)
def test_each_spelling_of_a_phase_is_the_same_schedule(period, spellings, canonical, expected):
    [schedule] = {Period(period, phase) for phase in [*spellings, canonical]}
    assert schedule.to_json() == {
        "kind": "period",
        "period": period.lower(),
        "phase": canonical,
        "timezone": None,
    }
    assert following(schedule, "2027-01-01", len(expected)) == [f"2027-{each}" for each in expected]


def test_an_hourly_period_is_wildcard_and_a_daily_one_is_fixed():
    hourly, daily = (
        Period("hourly", ":30", "Europe/Berlin"),
        Period("daily", "02:30", "Europe/Berlin"),
    )
    assert following(hourly, "2027-10-31", 2) == ["2027-10-31 00:30", "2027-10-31 01:30"]
    assert following(daily, "2027-10-31", 2) == ["2027-10-31 00:30", "2027-11-01 01:30"]
    assert daily.offset_note(utc("2027-03-28 01:00")) == "moved from 02:30, which the clocks skip"
    assert daily.describe() == "at 02:30 every day, Europe/Berlin"


def test_an_interval_period_is_an_interval():
    period, origin = Period("Interval: 1m"), to_micros(utc("2027-01-01 00:00:07"))
    assert (period.period, period.phase, period.describe()) == ("interval:60", None, "every 1m")
    assert period.next_micros(origin) == Every(60).next_micros(origin)
    assert period.anchored(origin) == Every(60).anchored(origin)


def test_a_new_time_alone_keeps_the_days():
    weekly = Period("weekly", "mon,thu 06:00", "Asia/Tokyo")
    assert weekly.with_phase("7am") == Period("weekly", "mon,thu 07:00", "Asia/Tokyo")
    assert weekly.with_phase("fri 7am").phase == "fri 07:00"
    assert Period("monthly", "last 18:00").with_phase("19:00").phase == "last 19:00"
    assert Period("monthly", "last 18:00").with_phase("15").phase == "15 18:00"
    assert Period("hourly").with_phase(5).phase == ":05"


@pytest.mark.parametrize(
    ("period", "phase", "field", "message"),
    [
        ("dayly", None, "period", 'did you mean "daily"?'),
        ("interval:0", None, "period", "shortest interval"),
        ("interval:60", "06:00", "phase", "an interval has no phase"),
        ("hourly", "06:15", "phase", "not a minute of the hour"),
        ("daily", 6, "phase", "not a time of day"),
        ("daily", "24:00", "phase", "not a time of day"),
        ("daily", "13pm", "phase", "not a time of day"),
        ("weekly", None, "phase", "needs a day"),
        ("weekly", "06:00", "phase", "needs a day"),
        ("weekly", "mo 06:00", "phase", "not a day of the week"),
        ("monthly", "6 pm", "phase", "needs a day"),
        ("monthly", "32 06:00", "phase", "not a day of the month"),
    ],
)
def test_a_refusal_names_the_argument(period, phase, field, message):
    with pytest.raises(ScheduleError, match=message) as refusal:
        Period(period, phase)
    assert refusal.value.field == field
