import os
import random
import re
import shutil
import subprocess
from datetime import timedelta
from itertools import islice

import pytest

from rhythms.calendars import OnCalendar, schedule_from_keys
from rhythms.schedule import Cron, ScheduleError
from tests.schedule.agreement import assert_is_a_value, assert_ticks, following, utc

DAYS = "Mon", "Tue", "Wednesday", "thu", "FRI", "Sat", "Sunday"


@pytest.mark.parametrize(
    ("event", "words", "ticks"),
    [
        (
            "Mon..Fri *-*-* 06:30",
            "at 06:30 on Monday to Friday, UTC",
            ["2027-01-01 06:30", "2027-01-04 06:30"],
        ),
        (
            "*-02~03 9:00 europe/berlin",
            "at 09:00 on the 3rd last day of February, Europe/Berlin",
            ["2027-02-26 08:00", "2028-02-27 08:00"],
        ),
        (
            "Mon *-05~07/1",
            "at 00:00 on the last to 7th last day, but only if it is a Monday, in May, UTC",
            ["2027-05-31 00:00", "2028-05-29 00:00"],
        ),
        ("*:0/15", "every 15 minutes, UTC", ["2027-01-01 00:15", "2027-01-01 00:30"]),
        ("28-03-05", "at 00:00 on the 5th of March, in 2028, UTC", ["2028-03-05 00:00"]),
        ("*-02-30", "at 00:00 on the 30th of February, UTC", []),
    ],
)
def test_an_event_means_what_it_says(event, words, ticks):
    schedule = schedule_from_keys({"on_calendar": event})
    assert (schedule.describe(), following(schedule, "2027-01-01", 2)) == (words, ticks)
    assert_is_a_value(schedule)


@pytest.mark.parametrize(
    ("event", "cron"),
    [
        ("02:30", "30 2 * * *"),
        ("01..03:0/20", "0/20 1-3 * * *"),
        ("*:0/20", "*/20 * * * *"),
        ("Sat,Sun 02:*", "* 2 * * SAT,SUN"),
        ("*~04 02:15", "15 2 L-3 * *"),
    ],
)
@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-27"])
def test_daylight_saving_is_as_for_cron(event, cron, day):
    start, end = utc(day), utc(day) + timedelta(days=6)
    expected = list(Cron(cron, "Europe/Berlin").occurrences(start - timedelta(seconds=1), end))
    assert expected
    assert_ticks(OnCalendar(event, "Europe/Berlin"), start, end, expected, random.Random(1))


def test_one_time_of_day_can_be_moved():
    assert OnCalendar("Mon..Fri 06:30").with_phase("7am") == OnCalendar("Mon..Fri 07:00")
    assert OnCalendar("monthly").with_phase("7am") == OnCalendar("*-01 07:00")
    with pytest.raises(ScheduleError, match="no single phase"):
        OnCalendar("hourly").with_phase("7am")


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("", "is text of 1 to 1,000 characters"),
        (630, "is text"),
        ("0 6 * * *", "not a calendar event"),
        ("Fri..Mon", "write fri..sun,mon..mon"),
        ("dayly", "not a weekday"),
        ("24:00", "write 0 to 23"),
        ("*:*/5", "0/2"),
        ("*:0/90", "never repeats"),
        ("22..2:00", "ends before it starts"),
        ("*-*~29", "write 1 to 28"),
        ("06:00:00.5", "whole seconds"),
        ("06:00 Europe/Berln", 'did you mean "Europe/Berlin"'),
        ("06:00 Asia/Tokyo", "state only one"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(event, message):
    with pytest.raises(ScheduleError, match=re.escape(message)) as caught:
        OnCalendar(event, "UTC")
    assert caught.value.field == "on_calendar"


def random_part(chance, low, high, from_end=False):
    def item():
        first = chance.randint(low, high)
        last, step = chance.randint(first, high), chance.randint(1, max(1, (high - low) // 3))
        repeats = first - step >= low if from_end else first + step <= high
        stepped = f"{first}/{step}" if repeats else str(first)
        return chance.choice(
            [f"{first:02}", f"{first}..{last}", f"{first}..{last}/{step}", stepped]
        )

    return chance.choice(["*", item(), item() if from_end else f"{item()},{item()}"])


def random_event(chance):
    def part(low, high):
        return random_part(chance, low, high)

    first, last = sorted(chance.sample(range(7), 2))
    weekdays = chance.choice(["", "", *(f"{DAYS[first]}{to}{DAYS[last]}" for to in ("..", ","))])
    day = chance.choice([f"-{part(1, 31)}", f"~{random_part(chance, 1, 28, from_end=True)}"])
    year = chance.choice(["", "*-", f"{part(2026, 2034)}-", f"{chance.randint(27, 30)}-"])
    time = f"{part(0, 23)}:{part(0, 59)}" + chance.choice(["", f":{part(0, 59)}"])
    date = chance.choice(["", *[f"{year}{part(1, 12)}{day}"] * 3])
    # These zones keep one offset, as the daylight-saving rule is ours and not systemd's.
    zone = chance.choice(["", "UTC", "Asia/Kolkata", "Pacific/Honolulu"])
    return " ".join(f"{weekdays} {date} {chance.choice([time, '06:30'])} {zone}".split())


def systemd_ticks(events, after, count):
    command = ["systemd-analyze", "calendar", f"--iterations={count}"]
    output = subprocess.run(
        [*command, f"--base-time=@{after.timestamp():.0f}", *events],
        env=os.environ | {"TZ": "UTC", "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return [
        [utc(tick) for tick in re.findall(r"(?:elapse|#\d+): \w+ (\S+ \S+) UTC", block)]
        for block in output.split("Normalized form")[1:]
    ]


@pytest.mark.skipif(
    not shutil.which("systemd-analyze") and not os.environ.get("CI"), reason="needs systemd"
)
def test_random_events_agree_with_systemd():
    chance, after = random.Random(7), utc("2027-01-30 22:58:31")
    events = [random_event(chance) for _ in range(150)]
    events += ["minutely", "hourly", "daily UTC", "weekly", "monthly", "quarterly", "semiannually"]
    events += ["yearly", "Wed, 17:48", "Mon-Wed", "@1900000000", "Sat,Sun 12-05 08:05:40"]
    for event, expected in zip(events, systemd_ticks(events, after, 12), strict=True):
        assert list(islice(OnCalendar(event).occurrences(after), 12)) == expected, event
