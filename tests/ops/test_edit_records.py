"""Every edit is recorded, and says what it does to the present day."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from rhythms import Conflict, Cron, Cue, Engine, Every, Period, Rhythm
from rhythms.model.author import acting_as
from tests.conftest import START
from tests.support.sql import connect, execute

DAILY = Period("daily", "07:00")


def at(day, hour=7, minute=0):
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


def test_each_edit_is_recorded_with_its_time_its_author_and_what_it_replaced(engine, clock):
    rhythms, cue = engine.rhythms, Cue("awake", earliest="06:00", latest="09:00")
    rhythms.put(Rhythm("brief", DAILY, payload={"v": 1}))
    rhythms.put(Rhythm("brief", DAILY, payload={"v": 1}))
    rhythms.resume("brief")
    assert rhythms.edits("brief") == []
    with acting_as("operator"):
        for edit in (
            lambda: rhythms.retime("brief", phase="08:00"),
            lambda: rhythms.pause("brief"),
            lambda: rhythms.resume("brief"),
            lambda: rhythms.reset("brief"),
            lambda: rhythms.put(Rhythm("brief", DAILY, payload={"v": 2}, entrainment=cue)),
            lambda: engine.emit("awake"),
        ):
            clock.advance("1h")
            edit()
    assert [
        (
            e.at.hour,
            e.action,
            e.author,
            e.replaced.state,
            e.replaced.schedule.phase,
            e.replaced.payload["v"],
        )
        for e in reversed(rhythms.edits("brief"))
    ] == [
        (13, "retime", "operator", "active", "07:00", 1),
        (14, "pause", "operator", "active", "08:00", 1),
        (15, "resume", "operator", "paused", "08:00", 1),
        (16, "reset", "operator", "active", "08:00", 1),
        (17, "change", "operator", "active", "07:00", 1),
        (18, "shift", 'the cue "awake"', "active", "07:00", 2),
    ]


def test_an_edit_that_is_rolled_back_leaves_no_record(engine, database):
    engine.rhythms.put(Rhythm("brief", DAILY))
    with closing(connect(database)) as rolled_back:
        engine.rhythms.pause("brief", connection=rolled_back)
    assert engine.rhythms.edits("brief") == []


def test_edits_and_the_templates_grid_survive_an_export(engine, clock):
    engine.rhythms.put(Rhythm("sync", Every("5h")))
    clock.advance("1h")
    engine.rhythms.put(Rhythm("sync", Every("6h")))
    engine.rhythms.retime("sync", Every("1h"))
    engine.rhythms.pause("sync", until=at(4, 14))
    with closing(Engine(":memory:", clock=clock)) as restored:
        assert restored.restore(engine.export())["edit"] == 3
        assert restored.rhythms.edits("sync") == engine.rhythms.edits("sync")
        assert restored.rhythms.reset("sync").next_fire_at == at(4, 19)


def test_old_edits_are_pruned_but_for_a_rhythms_last_ten(make_engine, clock):
    engine = make_engine(retention="2d")
    engine.rhythms.put_many(Rhythm(name, Cron("0 0 1 * *")) for name in ("busy", "gone"))
    clock.advance("1h")
    engine.rhythms.remove("gone")
    for _ in range(6):
        engine.rhythms.pause("busy")
        engine.rhythms.resume("busy")
    engine.run_until(at(5))
    assert sum('"type": "edit"' in line for line in engine.export()) == 13
    engine.run_until(at(9))
    assert sum('"type": "edit"' in line for line in engine.export()) == 10
    with pytest.raises(Conflict, match="has been pruned"):
        engine.rhythms.backfill("busy", START, at(5))


SECOND = "this gives today a second tick, at 09:00 as well as 07:00 (Asia/Tokyo)"
ONLY = "this takes away today's only tick, at 07:00 (Asia/Tokyo)"


@pytest.mark.parametrize(
    ("hour", "edit", "arguments", "notice"),
    [
        (8, "retime", {"phase": "09:00"}, SECOND),
        (6, "retime", {"schedule": Cron("0 7,9 * * *")}, SECOND),
        (6, "retime", {"phase": "05:00"}, ONLY),
        (6, "pause", {}, ONLY),
        (6, "retime", {"phase": "09:00"}, None),
        (8, "retime", {"phase": "07:30"}, None),
        (8, "pause", {}, None),
    ],
)
def test_an_edit_says_before_and_after_what_it_does_to_today(engine, hour, edit, arguments, notice):
    engine.rhythms.put(Rhythm("brief", Period("daily", "07:00", "Asia/Tokyo")))
    engine.run_until(at(5, hour) - timedelta(hours=9))
    before = engine.rhythms.get("brief")
    foretold = getattr(engine.rhythms, edit)("brief", **arguments, dry_run=True)
    assert (foretold.notice, engine.rhythms.get("brief")) == (notice, before)
    assert getattr(engine.rhythms, edit)("brief", **arguments) == foretold
    assert [each.notice for each in engine.rhythms.edits("brief")] == [notice]


def test_a_frequent_rhythm_has_no_only_tick(engine):
    engine.rhythms.put(Rhythm("sync", Every("1h")))
    engine.run_until(at(4, 22, 30))
    assert engine.rhythms.pause("sync").notice is None
    assert engine.rhythms.resume("sync").notice is None


def test_a_changed_template_says_so_too(make_engine):
    old, new = make_engine(), make_engine()
    old.scheduled(DAILY, name="brief")(lambda signal: None)
    old.run_until(at(5, 8))
    old.stop()
    new.scheduled(Period("daily", "09:00"), name="brief")(lambda signal: None)
    for dry_run in (True, False):
        (change,) = (each for each in new.apply(dry_run=dry_run) if each.kind == "rhythm")
        assert "schedule; this gives today a second tick, at 09:00" in str(change)
    (edit,) = new.rhythms.edits("brief")
    assert edit.author.endswith(f", from the module {__name__}")


def test_a_reset_returns_an_interval_to_its_old_grid(engine, clock):
    engine.rhythms.put(Rhythm("sync", Every("5h")))
    clock.set(at(4, 13))
    engine.rhythms.put(Rhythm("sync", Every("6h")))
    for interval in ("1h", "2h"):
        clock.advance("3h20m")
        engine.rhythms.retime("sync", Every(interval))
    engine.rhythms.put(Rhythm("sync", Every("6h"), payload={"a": 1}))
    assert engine.rhythms.reset("sync").next_fire_at == at(5, 1)


def test_a_retime_that_kept_no_grid_is_reset_to_that_of_the_creation(engine, clock, database):
    engine.rhythms.put(Rhythm("sync", Every("6h")))
    engine.rhythms.retime("sync", Every("1h"))
    execute(database, "UPDATE rhythms_rhythms SET anchored = NULL")
    clock.advance("7h")
    assert engine.rhythms.reset("sync").next_fire_at == at(5, 0)


@pytest.mark.parametrize(
    ("edit", "fired"),
    [
        (lambda rhythms: rhythms.retime("brief", phase="06:00"), True),
        (lambda rhythms: rhythms.put(Rhythm("brief", Every("1d"))), True),
        (lambda rhythms: rhythms.pause("brief"), False),
    ],
)
def test_an_edit_does_not_lose_a_tick_that_jitter_is_delaying(engine, received, edit, fired):
    engine.rhythms.put(Rhythm("brief", DAILY, jitter="10h"))
    engine.run_until(at(5, 7, 1))
    assert received == []
    edit(engine.rhythms)
    engine.run_until(at(5, 23))
    assert [s.intended_at for s in received] == [at(5)] * fired
    assert [(r.intended_at, r.missed_count) for r in engine.rhythms.history("brief")] == [
        (at(5), not fired)
    ]


def test_a_pause_that_ran_out_only_by_a_wrong_clock_holds_again(engine, clock, received):
    engine.rhythms.put(Rhythm("hourly", Cron("0 * * * *")))
    engine.rhythms.pause("hourly", until=at(4, 14, 30))
    engine.run_until_idle()
    clock.advance("1d")
    engine.run_until_idle()
    clock.set(at(4, 12, 1))
    engine.run_until(at(4, 15))
    assert [s.intended_at for s in received] == [at(5, 12), at(4, 15)]


def test_a_reset_to_a_frequent_schedule_warns_of_no_second_tick(engine):
    engine.scheduled(Every("1h"), name="sync")(lambda signal: None)
    engine.run_until((START + timedelta(days=1)).replace(hour=20, minute=30))
    engine.rhythms.retime("sync", schedule=Every("6h"))
    assert engine.rhythms.reset("sync").notice is None
