"""The zone data changes between two boots, and moves the day's tick by an hour."""

from datetime import UTC, datetime

import pytest

from rhythms import Cron, Rhythm
from tests.support.sql import execute

# One zone stands for the old data, and a zone an hour away for the same zone in the new data.
OLD, AN_HOUR_EARLIER, AN_HOUR_LATER = "Etc/GMT", "Etc/GMT-1", "Etc/GMT+1"


def at(day, hour, minute=0):
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


@pytest.fixture
def reboot(engine, clock, database, received):
    engine.rhythms.put(Rhythm("brief", Cron("0 6 * * *", OLD)))

    def reboot(down, up, zone):
        engine.run_until(down)
        engine.stop()
        execute(
            database, f"UPDATE rhythms_rhythms SET schedule = replace(schedule, '{OLD}', '{zone}')"
        )
        execute(database, """UPDATE rhythms_notes SET value = '"1999a"' WHERE key = 'zone data'""")
        clock.set(up)
        engine.run_until_idle()

    return reboot


@pytest.mark.parametrize(("zone", "hour"), [(AN_HOUR_EARLIER, 5), (AN_HOUR_LATER, 7)])
@pytest.mark.parametrize(
    ("down", "up"), [(4, 4), (4, 5), (4, 6), (4, 7), (5, 5), (5, 6), (6, 6), (6, 7)]
)
def test_the_day_has_one_tick(engine, received, reboot, zone, hour, down, up):
    reboot(at(5, down, 15), at(5, up, 30), zone)
    engine.run_until(at(6, 12))
    assert [(s.intended_at.day, s.missed_count) for s in received] == [(5, 0), (6, 0)]
    assert received[1].intended_at == at(6, hour)


def test_a_resume_does_not_bring_back_the_tick_that_has_fired(engine, received, reboot):
    reboot(at(5, 6, 15), at(5, 6, 30), AN_HOUR_LATER)
    engine.rhythms.pause("brief")
    engine.rhythms.resume("brief")
    engine.run_until(at(6, 12))
    assert [s.intended_at for s in received] == [at(5, 6), at(6, 7)]


def test_the_first_tick_after_a_pause_moves_too(engine, received, reboot):
    engine.rhythms.pause("brief", until=at(6, 0))
    reboot(at(5, 4), at(5, 5), AN_HOUR_LATER)
    engine.run_until(at(6, 12))
    assert [s.intended_at for s in received] == [at(6, 7)]
