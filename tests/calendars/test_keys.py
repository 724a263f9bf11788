import random
import sys
from contextlib import suppress
from datetime import date

import pytest

from rhythms.calendars import (
    SCHEDULE_KEYS,
    AnyOf,
    Between,
    Except,
    MissingExtra,
    Rrule,
    Sun,
    schedule_from_json,
    schedule_from_keys,
)
from rhythms.schedule import At, Cron, Every, Period, ScheduleError
from tests.schedule.agreement import assert_is_a_value, utc

NINE = utc("2027-03-01 09:00")
SUN = {"sun": "sunrise", "latitude": 52.52, "longitude": 13.4, "offset": "-30m", "latest": "08:00"}
DAILY = Cron("@daily")
EXAMPLES = [
    ({"cron": "0 6 * * *", "name": "brief", "phase": None, "seconds": False}, Cron("0 6 * * *")),
    ({"cron": "0 0 6 * * *", "seconds": True}, Cron("0 0 6 * * *", seconds=True)),
    ({"period": "hourly", "phase": 0}, Period("hourly")),
    ({"period": "daily", "entrainment": {"signal": "user.awake"}}, Period("daily")),
    ({"period": "interval:60", "anchor": "last_run"}, Every(60, "last_run")),
    ({"every": 90, "anchor": NINE}, Every(90, NINE)),
    (
        {"every": "1d", "anchor": date(2027, 3, 1), "timezone": "UTC"},
        Every("1d", "2027-03-01", "UTC"),
    ),
    ({"at": NINE.replace(tzinfo=None), "timezone": "utc"}, At(NINE, "UTC")),
    (
        {"rrule": "FREQ=WEEKLY;INTERVAL=2", "starts": NINE.replace(tzinfo=None)},
        Between(Rrule("FREQ=WEEKLY;INTERVAL=2", "2027-03-01 09:00"), "2027-03-01 09:00"),
    ),
    ({"schedules": ["@daily", {"every": "1h", "anchor": NINE}]}, AnyOf([DAILY, Every("1h", NINE)])),
    (
        {
            "cron": "@daily",
            "except": [date(2027, 12, 24), "2027-12-27..2027-12-31", "1am-2am", "sun"],
        },
        Except(
            DAILY,
            dates=["2027-12-24", "2027-12-27..2027-12-31"],
            windows="01:00-02:00",
            weekdays="sun",
        ),
    ),
    (
        {"cron": "@daily", "except": {"holidays": "NO", "move": "next"}, "ends": date(2028, 1, 1)},
        Between(Except(DAILY, holidays="NO", move="next"), ends="2028-01-01"),
    ),
    (
        {"period": "daily", "phase": "6am", "entrainment": SUN},
        Sun(Period("daily", "06:00"), "sunrise", 52.52, 13.4, offset=-1800, latest="8am"),
    ),
]


@pytest.mark.parametrize(("keys", "schedule"), EXAMPLES)
def test_plain_keys_give_the_schedule_which_is_a_value_in_any_zone(keys, schedule):
    assert schedule_from_keys(keys) == schedule
    assert_is_a_value(schedule)
    zoned = schedule_from_keys({"timezone": "Asia/Tokyo", **keys})
    assert zoned == schedule.in_zone("Asia/Tokyo")
    assert_is_a_value(zoned)


def test_a_local_instant_is_read_in_the_default_zone():
    assert schedule_from_keys({"at": "2027-03-01 10:00"}, "Europe/Berlin").instant == NINE


@pytest.mark.parametrize(
    ("keys", "field", "message"),
    [
        ({}, None, "there is no schedule"),
        ({"phase": "06:00"}, "phase", "there is no schedule"),
        ({"cron": "@daily", "every": "1h"}, "every", "both schedules"),
        ({"cron": "@daily", "phase": "06:00"}, "phase", "phase goes with period"),
        ({"cron": "@daily", "seconds": 30}, "seconds", "true or false"),
        ({"cron": "@daily", "timezone": "Europe/Berln"}, "timezone", "did you mean"),
        ({"period": "daily", "anchor": NINE}, "anchor", "has no anchor"),
        ({"at": "2027-03-01 09:00"}, "at", "has no offset"),
        ({"rrule": "FREQ=DAILY", "starts": "soon"}, "starts", "not a real date"),
        ({"schedules": "@daily"}, "schedules", "is a list"),
        ({"schedules": ["@daily", "0 24 * * *"]}, "schedules", "schedule 2: cron: the hour"),
        ({"schedules": [{"cron": "@daily", "timezon": "UTC"}]}, "schedules", 'mean "timezone"'),
        ({"cron": "@daily", "except": {"holiday": "DE"}}, "except", 'mean "holidays"'),
        ({"cron": "@daily", "except": ["holidays"]}, "except", "holidays: DE"),
        ({"cron": "@daily", "entrainment": SUN}, "entrainment", "daily or weekly"),
        ({"period": "daily", "entrainment": {"sun": "dawn"}}, "entrainment", "give latitude"),
        ({"period": "daily", "entrainment": SUN | {"gain": 1}}, "entrainment", '"gain" is unknown'),
    ],
)
def test_a_refusal_names_the_key(keys, field, message):
    with pytest.raises(ScheduleError, match=message) as refusal:
        schedule_from_keys(keys)
    assert refusal.value.field == field


def test_any_value_under_any_key_is_accepted_or_refused_without_a_crash():
    chance = random.Random(1)
    values = [
        *(True, False, 0, -1, 1.5, 10**30, float("nan"), "", "x", "06:00", "FREQ=DAILY", b"x"),
        *(
            date.min,
            date.max,
            "0001-01-01T00:00Z",
            "9999-12-31T23:59:59Z",
            "9999-12-31 23:59",
            NINE,
        ),
        *([], [[]], [None], [{}], {}, {1: 2}, {"sun": None}, {"dates": 5}, {"dates": [date.max]}),
    ]
    accepted = 0
    for _ in range(1500):
        keys, schedule = chance.choice(EXAMPLES)
        stored = schedule.to_json()
        for build, data, names in (
            (schedule_from_keys, keys, SCHEDULE_KEYS),
            (schedule_from_json, stored, list(stored)),
        ):
            with suppress(ScheduleError):
                built = build(data | {chance.choice(names): chance.choice(values)})
                built.next_occurrence(NINE)
                accepted += bool(built.describe())
    assert accepted > 100


@pytest.mark.parametrize(
    ("module", "keys"),
    [
        ("dateutil.rrule", {"rrule": "FREQ=DAILY"}),
        ("holidays", {"cron": "@daily", "except": {"holidays": "DE"}}),
        ("astral", {"period": "daily", "entrainment": SUN}),
    ],
)
def test_a_missing_extra_says_what_to_install(monkeypatch, module, keys):
    stored = schedule_from_keys(keys).to_json()
    monkeypatch.setitem(sys.modules, module, None)
    for build, data in (schedule_from_keys, {"schedules": [keys]}), (schedule_from_json, stored):
        with pytest.raises(MissingExtra, match=r"rhythms-engine\[calendars\]"):
            build(data)
