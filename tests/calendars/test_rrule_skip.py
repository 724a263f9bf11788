"""RSCALE and SKIP, of RFC 7529."""

import random

import pytest

from rhythms.calendars import Rrule
from rhythms.schedule import ScheduleError
from tests.schedule.agreement import assert_is_a_value, assert_ticks, utc


@pytest.mark.parametrize(
    ("rule", "start", "days"),
    [
        ("FREQ=MONTHLY;SKIP=BACKWARD", "2027-01-31", "01-31 02-28 03-31 04-30"),
        ("FREQ=MONTHLY;SKIP=FORWARD", "2027-01-31", "01-31 03-01 03-31 05-01"),
        ("FREQ=MONTHLY;SKIP=OMIT", "2027-01-31", "01-31 03-31 05-31"),
        # A moved day is on the INTERVAL of the month that it came from.
        ("FREQ=MONTHLY;INTERVAL=3;SKIP=FORWARD", "2027-01-31", "01-31 05-01 07-31"),
        ("FREQ=MONTHLY;BYMONTHDAY=31;SKIP=FORWARD", "2027-03-01", "03-31 05-01"),
        ("FREQ=MONTHLY;BYMONTHDAY=1,31;SKIP=FORWARD", "2027-02-01", "02-01 03-01 03-31 04-01"),
        ("FREQ=MONTHLY;BYMONTHDAY=29,30;SKIP=BACKWARD", "2027-02-01", "02-28 03-29 03-30"),
        ("FREQ=MONTHLY;BYMONTHDAY=-31;SKIP=FORWARD", "2027-01-01", "01-01 02-01 03-01"),
        ("FREQ=MONTHLY;BYMONTHDAY=-31;SKIP=BACKWARD", "2027-01-01", "01-01 01-31 03-01 03-31"),
        ("FREQ=MONTHLY;BYMONTHDAY=31;BYDAY=FR,MO;SKIP=BACKWARD", "2027-01-01", "04-30 05-31"),
        ("FREQ=MONTHLY;BYMONTHDAY=5,30;BYSETPOS=2;SKIP=FORWARD", "2027-02-01", "03-01 03-30"),
        # The RFC's own example.
        ("FREQ=YEARLY;SKIP=FORWARD", "2012-02-29", "02-29 13-03-01 14-03-01 15-03-01 16-02-29"),
    ],
)
def test_a_date_that_the_month_lacks_is_moved(rule, start, days):
    expected = [utc(start[: -len(day)] + day) for day in days.split()]
    schedule = Rrule(f"RSCALE=GREGORIAN;{rule};COUNT={len(expected)}", start)
    assert_ticks(schedule, utc("2010-01-01"), utc("2030-01-01"), expected, random.Random(1))
    assert_is_a_value(schedule)


def test_it_is_described():
    assert Rrule("rscale=gregorian;freq=monthly;bymonthday=31;skip=backward").describe() == (
        "every month on the 31st day of the month at 00:00, "
        "or on the nearest day before if the month is too short, UTC"
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("FREQ=MONTHLY;SKIP=FORWARD", "add RSCALE=GREGORIAN"),
        ("RSCALE=HEBREW;FREQ=YEARLY", '"HEBREW" is not supported'),
        ("RSCALE=GREGORIAN;FREQ=YEARLY;SKIP=BACKWARDS", 'did you mean "BACKWARD"'),
        ("RSCALE=GREGORIAN;FREQ=MONTHLY;BYDAY=5MO;SKIP=FORWARD", "only a day of the month"),
    ],
)
def test_what_cannot_be_followed_is_refused(rule, message):
    with pytest.raises(ScheduleError, match=message):
        Rrule(rule, "2027-01-31")
