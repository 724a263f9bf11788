"""A bare time of day. The clock shows 13:00 in Berlin, on 4 January."""

import pytest


@pytest.mark.parametrize(
    ("time", "expected"), [("06:30", "2027-01-05T05:30"), ("6:30 pm", "2027-01-04T17:30")]
)
def test_a_command_that_schedules_takes_the_next(on_jobs, time, expected):
    armed = on_jobs("deadlines", "arm", "k", "--at", time, "--signal", "due", "--json")
    added = on_jobs("add", "once", "--at", time, "--json")
    assert armed.json["next_fire_at"].startswith(expected)
    assert added.json["next_fire_at"].startswith(expected)


def test_a_pause_lasts_until_tomorrow_morning(on_jobs):
    assert "until 2027-01-05 06:30 CET" in on_jobs("pause", "pulse", "--until", "06:30").words


def test_a_command_that_looks_back_takes_the_latest(on_jobs, jobs, clock):
    jobs.run_until_idle()
    clock.advance("39h")
    jobs.run_until_idle()
    assert "was due at 2027-01-05 06:00 CET" in on_jobs("why", "pulse", "--at", "06:00").words
    assert len(on_jobs("history", "pulse", "--since", "05:00", "--json").json) == 1
    assert on_jobs("history", "pulse", "--since", "03:00", "--before", "05:00").status == 2


def test_a_simulated_outage_ends_after_it_begins(rhythms, folder):
    words = rhythms("simulate", "--from", "2027-01-01", "--down", "22:00..07:00").words
    assert "2027-01-02 07:00 CET catchup pulse for 2027-01-02 06:00 CET" in words
    words = rhythms("simulate", "--from", "2027-01-01", "--down", "00:00..07:00").words
    assert "2027-01-01 07:00 CET up" in words
