from datetime import UTC, datetime

import pytest

from rhythms.schedule import ScheduleError, from_micros, parse_instant, to_micros
from tests.schedule.agreement import utc


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-01T09:00Z",
        "2027-03-01t09:00:00z",
        " 2027-03-01  09:00 UTC ",
        "2027-03-01 10:00 +01:00",
        "2027-03-01T04:00:00.000-0500",
        "2027-3-1 9:00Z",
        "2027/03/01 9am GMT",
        "20270301T090000Z",
        "2027-03-01 10:00",
    ],
)
def test_each_spelling_is_the_same_instant(text):
    instant = parse_instant(text, "Europe/Berlin")
    assert (instant, instant.tzinfo) == (utc("2027-03-01 09:00"), UTC)


def test_a_local_time_that_is_skipped_or_repeated_follows_the_daylight_saving_rule():
    assert parse_instant("2027-03-28 02:30", "Europe/Berlin") == utc("2027-03-28 01:00")
    assert parse_instant("2027-10-31 02:30", "Europe/Berlin") == utc("2027-10-31 00:30")
    assert parse_instant("2022-09-11", "America/Santiago") == utc("2022-09-11 04:00")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2027-03-01 09:00", "has no offset"),
        ("0001-01-01", 'write "0001-01-01T00:00Z"'),
        ("2027-03-01 09:00:30", 'write "2027-03-01T09:00:30Z"'),
        ("2027-02-30T09:00Z", "not a real date"),
        ("01/03/2027", "not a real date"),
        ("2027-03-01+01:00", "not a real date"),
        ("2027-03-01 06.30Z", "not a real date"),
        ("2027-03-01 06:30.5Z", "not a real date"),
        ("tomorrow", "not a real date"),
        ("0001-01-01T00:00+05:00", "between the years"),
    ],
)
def test_text_that_names_no_instant_is_refused(text, message):
    with pytest.raises(ScheduleError, match=message):
        parse_instant(text)


@pytest.mark.parametrize(
    "instant", [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]
)
def test_microseconds_are_exact_to_the_ends_of_the_calendar(instant):
    assert from_micros(to_micros(instant)) == instant
