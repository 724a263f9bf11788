"""What holds for every core kind of schedule."""

import subprocess
import sys
from dataclasses import FrozenInstanceError

import pytest

from rhythms.schedule import (
    At,
    Cron,
    Every,
    Period,
    ScheduleError,
    UnknownScheduleKind,
    UnknownZone,
    schedule_from_json,
)
from tests.schedule.agreement import assert_is_a_value, utc

SCHEDULES = [
    Cron("0 6 * * *"),
    Cron("*/5 * * L * *", seconds=True),
    Period("weekly", "mon 6am"),
    Period("interval:0.5"),
    Every("1h0.000001s", utc("2027-01-01 00:00:00.000007")),
    Every(60, "last_run"),
    At(utc("2027-03-01 09:00")),
]


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_a_schedule_is_an_immutable_value(schedule):
    assert_is_a_value(schedule)
    with pytest.raises(FrozenInstanceError):
        schedule.timezone = "UTC"


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_a_default_zone_fills_in_but_never_overrides(schedule):
    in_tokyo = schedule.in_zone("asia/tokyo")
    assert (schedule.timezone, in_tokyo.timezone) == (None, "Asia/Tokyo")
    assert in_tokyo.in_zone("Europe/Berlin") is in_tokyo
    assert_is_a_value(in_tokyo)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
@pytest.mark.parametrize("instant", [utc("2027-01-01").replace(tzinfo=None), "2027-01-01", None])
def test_only_an_aware_datetime_is_an_instant(schedule, instant):
    for ask in schedule.next_occurrence, schedule.previous_occurrence, schedule.occurrences:
        with pytest.raises(ScheduleError, match="time zone"):
            ask(instant)


def test_at_has_one_tick():
    at = At("2027-03-01 10:00", "Europe/Berlin")
    tick = utc("2027-03-01 09:00")
    assert list(at.occurrences(utc("2027-01-01"))) == [tick]
    assert (at.next_occurrence(tick), at.previous_occurrence(tick)) == (None, None)
    assert (at.count(utc("2027-01-01"), tick), at.count(tick, utc("2028-01-01"))) == (1, 0)
    assert at.describe() == "once, at 2027-03-01 10:00, Europe/Berlin"


@pytest.mark.parametrize(
    ("stored", "error"),
    [
        ({"kind": "lunar"}, UnknownScheduleKind),
        ({"kind": "cron", "expression": "@daily", "timezone": "Mars/Olympus"}, UnknownZone),
        ({"kind": "cron", "expression": "61 * * * *"}, ScheduleError),
        ({"kind": "cron"}, ScheduleError),
        ({"kind": "at", "instant": 7}, ScheduleError),
        ({"kind": "every", "interval": "1s", "anchor": {}}, ScheduleError),
        ({"kind": ["cron"]}, ScheduleError),
        (None, ScheduleError),
    ],
)
def test_what_this_process_lacks_is_told_from_what_is_corrupt(stored, error):
    with pytest.raises(ScheduleError) as refusal:
        schedule_from_json(stored)
    assert type(refusal.value) is error


@pytest.mark.parametrize("package", ["rhythms.schedule", "rhythms.calendars"])
def test_importing_loads_only_the_standard_library(package):
    code = f"import sys; old = set(sys.modules); import {package}; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_sysconfigdata")}
    assert packages - sys.stdlib_module_names == {"rhythms"}
