from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhythms import Cue, Engine, InvalidInput, ManualClock, Period, Rhythm

AWAKE = Cue("user.awake", offset="-15m", earliest="05:30", latest="08:00")
BRIEF = Rhythm("brief", Period("daily", "06:00"), entrainment=AWAKE)


def at(day, hour, minute=0):
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


def cue(engine, instant):
    engine.run_until(instant)
    engine.emit("user.awake")


def test_the_brief_drifts_toward_when_its_reader_wakes(engine):
    engine.rhythms.put(BRIEF)
    for day in range(5, 25):
        cue(engine, at(day, 7, 45))
        cue(engine, at(day, 14))
    history = engine.rhythms.history("brief")[::-1]
    ticks = [r.intended_at.time() for r in history if r.cause == "tick"]
    assert ticks[:4] == [time(6), time(6, 20), time(6, 40), time(6, 55)]
    assert time(7, 29) < ticks[-1] <= time(7, 30)
    assert history[1].note == "user.awake at 2027-01-05 07:45 moved the phase from 06:00 to 06:20"


def test_a_learned_phase_survives_a_reboot_and_can_be_reset(make_engine):
    engine = make_engine()
    engine.rhythms.put(BRIEF)
    cue(engine, at(5, 9))
    engine.close()
    engine = make_engine()
    engine.rhythms.put(BRIEF)
    assert engine.rhythms.get("brief").next_fire_at == at(6, 6, 20)
    assert engine.rhythms.reset("brief").next_fire_at == at(6, 6)


def test_a_narrower_window_holds_the_learned_phase_inside_it(engine):
    engine.rhythms.put(BRIEF)
    cue(engine, at(5, 9))
    narrow = Cue("user.awake", earliest="05:30", latest="06:10")
    engine.rhythms.put(Rhythm("brief", BRIEF.schedule, entrainment=narrow))
    assert engine.rhythms.get("brief").next_fire_at == at(6, 6, 10)
    with pytest.raises(InvalidInput, match="lies outside"):
        engine.rhythms.retime("brief", phase="09:00")


def test_a_weekly_phase_takes_the_short_way_round_midnight(engine):
    night = Cue("user.awake", gain=1, max_shift="2h", earliest="23:00", latest="01:00")
    engine.rhythms.put(Rhythm("brief", Period("weekly", "sun 23:50"), entrainment=night))
    cue(engine, at(11, 0, 20))
    assert engine.rhythms.get("brief").next_fire_at == at(18, 0, 20)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]),
    st.sampled_from([(3, 25), (4, 1), (9, 2), (10, 1), (10, 28)]),
    st.sampled_from([(22, 0, 2), (1, 2, 4), (5, 6, 8)]),
    st.floats(0.1, 1),
    st.lists(st.tuples(st.integers(1, 1_500), st.sampled_from("ccccrp")), max_size=14),
)
def test_there_is_one_tick_a_cycle_whatever_the_cues(zone, date, hours, gain, script):
    earliest, phase, latest = hours
    start = datetime(2027, *date, 14, tzinfo=ZoneInfo(zone))
    clock = ManualClock(start)
    engine = Engine(":memory:", timezone=zone, clock=clock)
    rule = Cue("cue", gain=gain, max_shift="90m", earliest=f"{earliest}:00", latest=f"{latest}:00")
    engine.rhythms.put(Rhythm("brief", Period("daily", f"{phase}:00"), entrainment=rule))
    for minutes, action in script:
        engine.run_until(clock.now() + timedelta(minutes=minutes))
        if action == "c":
            engine.emit("cue")
        elif action == "r":
            engine.rhythms.reset("brief")
        else:
            engine.stop()
    engine.run_until(start + timedelta(days=16))
    records = engine.rhythms.history("brief")[::-1]
    engine.close()
    local = [r.intended_at.astimezone(start.tzinfo) for r in records if r.cause == "tick"]
    assert [(each - start).days for each in local] == list(range(16))
    width = (latest - earliest) % 24 * 3_600
    assert all(
        (each - each.replace(hour=earliest, minute=0, second=0)).seconds <= width for each in local
    )
