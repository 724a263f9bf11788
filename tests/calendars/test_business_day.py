import random
from datetime import date, timedelta

import holidays
import pytest

from rhythms.calendars import BusinessDay, schedule_from_keys
from rhythms.schedule import ScheduleError
from tests.schedule.agreement import assert_is_a_value, assert_ticks, following, utc


def test_the_third_working_day():
    schedule = schedule_from_keys({"business_day": 3, "phase": "09:00", "holidays": "US"})
    assert following(schedule, "2027-01-01", 2) == ["2027-01-06 09:00", "2027-02-03 09:00"]
    assert schedule.describe() == (
        "at 09:00 on the 3rd working day of every month, by the holidays of US, UTC"
    )
    assert schedule.with_phase("6pm") == BusinessDay("3", "18:00", ["us"])
    assert_is_a_value(schedule)


def test_the_last_working_day_of_may_is_before_memorial_day():
    assert following(BusinessDay(-1, holidays="US"), "2027-05-01", 1) == ["2027-05-28 00:00"]
    assert following(BusinessDay("last"), "2027-05-01", 1) == ["2027-05-31 00:00"]


@pytest.mark.parametrize("number", [1, 7, 22, -1, -21])
def test_it_agrees_with_counting_day_by_day(number):
    closed = holidays.financial_holidays("NYSE")
    months = {}
    for day in (date(2027, 1, 1) + timedelta(each) for each in range(365)):
        if day.weekday() < 5 and day not in closed:
            months.setdefault(day.month, []).append(utc(f"{day} 09:00"))
    expected = [days[number - (number > 0)] for days in months.values() if len(days) >= abs(number)]
    schedule = BusinessDay(number, "09:00", "NYSE")
    assert_ticks(schedule, utc("2027-01-01"), utc("2028-01-01"), expected, random.Random(1))


def test_a_time_that_the_clocks_skip_fires_after_the_gap():
    # Cairo goes from 00:00 to 01:00 on Friday 30 April 2027.
    schedule = BusinessDay(-1, "00:30", timezone="Africa/Cairo")
    assert following(schedule, "2027-04-01", 1) == ["2027-04-29 22:00"]


def test_a_market_has_holidays_of_its_own():
    def opens(place, day):
        schedule = schedule_from_keys({"cron": "0 9 * * 1-5", "except": {"holidays": place}})
        return following(schedule, day, 1) == [f"{day} 09:00"]

    assert [opens("nyse", "2027-03-26"), opens("nyse", "2027-10-11")] == [False, True]
    assert [opens("US", "2027-03-26"), opens("US", "2027-10-11")] == [True, False]


@pytest.mark.parametrize(
    ("keys", "field", "message"),
    [
        ({"business_day": 0}, "business_day", "write 1 to 23"),
        ({"business_day": True}, "business_day", "write 1 to 23"),
        ({"business_day": 23, "holidays": ["SA", "US"]}, "business_day", "no month has 23"),
        ({"business_day": 1, "phase": "mon 6am"}, "phase", "not a time of day"),
        ({"business_day": 1, "holidays": "NYSX"}, "holidays", 'a market such as "NYSE"'),
        ({"cron": "@daily", "holidays": "US"}, "holidays", "put it under except"),
    ],
)
def test_bad_keys_are_refused(keys, field, message):
    with pytest.raises(ScheduleError, match=message) as caught:
        schedule_from_keys(keys)
    assert caught.value.field == field
