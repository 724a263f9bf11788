"""Rolling deploys, rollbacks and renames, with each release a module of its own on disk."""

import importlib.util
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from textwrap import dedent

import psycopg
import pytest

from rhythms import ConfigurationError, Engine, InvalidInput
from rhythms.ops import handover
from tests.support.waiting import wait_until

PREAMBLE = '''"""The shop's background work."""

import logging

log = logging.getLogger(__name__)
'''


@pytest.fixture
def handled():
    """The name of the code that handled each signal, and the signal's `n`."""
    return []


@pytest.fixture
def release(make_engine, tmp_path, handled, monkeypatch):
    """Imports source as a new process would, and returns its engine, which has not booted."""
    folders = itertools.count()

    def release(source, module="app", preamble=PREAMBLE, **names):
        file = tmp_path / f"release-{next(folders)}" / f"{module}.py"
        file.parent.mkdir()
        file.write_text(preamble + dedent(source))
        spec = importlib.util.spec_from_file_location(module, file)
        loaded = importlib.util.module_from_spec(spec)
        loaded.engine = make_engine()
        loaded.note = lambda name, signal: handled.append((name, signal.payload.get("n")))
        vars(loaded).update(names)
        monkeypatch.setitem(sys.modules, module, loaded)
        spec.loader.exec_module(loaded)
        return loaded.engine

    return release


@pytest.fixture
def boot(release):
    def boot(source, **options):
        engine = release(source, **options)
        engine.run_until_idle()
        return engine

    return boot


def receptor(name, on="order", options=""):
    return f"@engine.on({on!r}, {options})\ndef {name}(signal):\n    note({name!r}, signal)\n"


def scheduled(name, cron, options=""):
    head = f"@engine.scheduled({cron!r}, {options})"
    return f"{head}\ndef {name}(signal):\n    note({name!r}, signal)\n"


def workflow(name, *steps, options=""):
    written = "".join(
        f"Step(name={step!r}, sleep='1h'), "
        if step == "wait"
        else f"Step(name={step!r}, call=lambda signal: note({step!r}, signal)), "
        for step in steps
    )
    declared = f"Workflow(name={name!r}, on='order', steps=[{written}], {options})"
    return f"from rhythms import Step, Workflow\nengine.include({declared})\n"


def step(*engines):
    for engine in engines * 2:
        engine.run_until_idle()


def run_for(clock, minutes, *engines):
    """Let time pass in steps that are shorter than a lease, so that every engine stays live."""
    for _ in range(4 * minutes):
        clock.advance("15s")
        for engine in engines:
            engine.run_until_idle()


def cron_of(engine, name="report"):
    return engine.rhythms.get(name).schedule.expression


def active(engine):
    return sorted(each.name for each in engine.receptors.list() if each.state == "active")


SIX, SEVEN = scheduled("report", "0 6 * * *"), scheduled("report", "0 7 * * *")


def test_an_old_replica_that_restarts_in_a_deploy_changes_nothing(boot, caplog):
    boot(SIX).stop()
    new = boot(SEVEN + scheduled("digest", "0 8 * * *"))
    old = boot(SIX)
    old.reload()
    step(old, new)
    assert (cron_of(old), old.rhythms.get("digest").state) == ("0 7 * * *", "active")
    assert "the module app changes no schedule, as a newer version is in force" in caplog.text


def test_an_old_release_that_boots_alone_is_a_rollback(boot):
    boot(SIX).stop()
    boot(SEVEN).stop()
    assert cron_of(boot(SIX)) == "0 6 * * *"


def test_a_rolling_rollback_takes_effect_ten_minutes_after_the_last_new_replica(boot, clock):
    old, new = boot(SIX), boot(SEVEN + scheduled("digest", "0 8 * * *"))
    new.stop()
    old.run_until(clock.now() + timedelta(minutes=9, seconds=59))
    old.reload()
    assert cron_of(old) == "0 7 * * *"
    old.run_until(clock.now() + timedelta(seconds=1))
    assert (cron_of(old), active(old)) == ("0 6 * * *", ["report"])
    assert old.rhythms.get("digest").state == "retired"


def test_a_new_replica_that_goes_and_returns_flips_no_schedule(boot, clock):
    old = boot(SIX)
    boot(SEVEN).stop()
    changed_at = old.rhythms.get("report").updated_at
    for _ in range(2):
        run_for(clock, 6, old)
        boot(SEVEN).stop()
    assert (cron_of(old), old.rhythms.get("report").updated_at) == ("0 7 * * *", changed_at)


def test_a_suspend_of_both_releases_flips_no_schedule(boot, clock):
    old, new = boot(SIX), boot(SEVEN)
    clock.advance("3h")
    old.run_until_idle()
    assert cron_of(old) == "0 7 * * *"
    step(new, old)
    run_for(clock, 11, new, old)
    assert cron_of(old) == "0 7 * * *"


def test_apply_decides_until_a_version_that_was_never_seen(boot, release, clock):
    boot(SIX).stop()
    new = boot(SEVEN)
    release(SIX).apply()
    new.stop()
    new = boot(SEVEN)
    new.run_until(clock.now() + timedelta(hours=1))
    assert cron_of(new) == "0 6 * * *"
    assert cron_of(boot(scheduled("report", "0 8 * * *"))) == "0 8 * * *"


def test_a_folder_that_is_edited_back_under_a_running_engine_follows(tmp_path, database, clock):
    def write(hour):
        (tmp_path / "rhythms/report.yaml").write_text(f"name: report\ncron: 0 {hour} * * *\n")

    (tmp_path / "rhythms").mkdir()
    write(6)
    engine = Engine.from_deployment(tmp_path, database, clock, name="home")
    engine.run_until_idle()
    write(7)
    engine.apply()
    write(6)
    engine.reload()
    assert cron_of(engine) == "0 6 * * *"
    engine.close()


def test_an_old_replica_does_not_take_back_what_moved_to_another_module(boot, clock):
    boot(SIX).stop()
    new = boot(SEVEN, module="reports")
    old = boot(SIX)
    assert cron_of(old) == "0 7 * * *"
    new.stop()
    old.run_until(clock.now() + timedelta(minutes=10))
    assert (cron_of(old), old.rhythms.get("report").origin) == ("0 6 * * *", "module:app")


def test_a_deleted_receptor_works_until_its_last_host_has_gone(boot, handled):
    old = boot(receptor("mail") + receptor("audit", "*"))
    new = boot(receptor("mail"))
    new.emit("order", {"n": 1})
    step(new, old)
    old.stop()
    new.run_until_idle()
    new.emit("order", {"n": 2})
    new.run_until_idle()
    assert sorted(each for each in handled if each[1]) == [("audit", 1), ("mail", 1), ("mail", 2)]
    assert (active(new), new.health().healthy) == (["mail"], True)


@pytest.mark.parametrize("options", ["", "renamed_from='send_mail'"])
def test_a_renamed_function_handles_each_signal_once_through_a_deploy_and_a_rollback(
    boot, handled, options
):
    before, after = receptor("send_mail"), receptor("send_email", options=options)
    old = boot(before)
    old.emit("order", {"n": 1})
    new = boot(after)
    old.emit("order", {"n": 2})
    step(old, new)
    old.stop()
    old = boot(before)
    new.emit("order", {"n": 3})
    step(old, new)
    # While the new name has no host, the old one's takes its work.
    new.stop()
    old.emit("order", {"n": 4})
    step(old)
    old.stop()
    old.emit("order", {"n": 5})
    rolled_back = boot(before)
    rolled_back.emit("order", {"n": 6})
    step(rolled_back)
    assert handled == [("send_email", n) for n in (1, 2, 3)] + [("send_mail", n) for n in (4, 5, 6)]
    assert active(rolled_back) == ["send_mail"]
    assert [each.state for each in rolled_back.deliveries.list()] == ["succeeded"] * 6


def test_a_writer_of_the_new_release_renames_too(boot, release, handled):
    old = boot(receptor("send_mail"))
    release(receptor("send_email")).emit("order", {"n": 1})
    step(old)
    boot(receptor("send_email"))
    assert handled == [("send_mail", 1)]


def test_two_that_went_and_one_that_came_are_no_rename(boot, handled):
    old = boot(receptor("keep", "other") + receptor("a") + receptor("b"))
    new = boot(receptor("keep", "other") + receptor("c"))
    new.emit("order", {"n": 1})
    step(old, new)
    assert sorted(handled) == [("a", 1), ("b", 1), ("c", 1)]


def test_programs_whose_modules_share_a_name_leave_each_other_alone(boot, handled):
    def program(name, hour):
        own = "".join(f"{name}_{n} = {n}\n" for n in range(10))
        source = receptor(name) + scheduled(f"{name}_report", f"0 {hour} * * *")
        return boot(source, module="main", preamble=own)

    program("billing", 6).stop()
    mail = program("mail", 6)
    mail.emit("order", {"n": 1})
    billing = program("billing", 7)
    step(mail, billing)
    assert sorted(handled) == [("billing", 1), ("mail", 1)]
    assert {r.name: (r.state, r.origin, r.schedule.expression) for r in mail.rhythms.list()} == {
        "billing_report": ("active", "module:main", "0 7 * * *"),
        "mail_report": ("active", "module:main (2)", "0 6 * * *"),
    }


def test_a_renamed_scheduled_function_fires_each_tick_once(boot, clock, handled):
    old, new = boot(scheduled("report", "* * * * *")), boot(scheduled("digest", "* * * * *"))
    run_for(clock, 2, old, new)
    assert handled == [("digest", None)] * 2


def test_renamed_from_carries_the_rhythm_with_its_history_and_pause(boot, clock, handled):
    old = boot(scheduled("report", "0 * * * *"))
    old.run_until(clock.now() + timedelta(hours=2))
    old.rhythms.pause("report")
    old.stop()
    new = boot(scheduled("digest", "0 * * * *", "renamed_from='report'"))
    assert [(each.name, each.state) for each in new.rhythms.list()] == [("digest", "paused")]
    assert len(new.rhythms.history("digest")) == len(new.deliveries.list(receptor="digest")) == 2
    new.rhythms.resume("digest")
    new.run_until(clock.now() + timedelta(hours=1))
    assert new.rhythms.backfill("digest", clock.now() - timedelta(hours=3), clock.now()) == []
    new.stop()

    old = boot(scheduled("report", "0 * * * *"))
    old.run_until(clock.now() + timedelta(hours=1))
    assert [each.name for each in old.rhythms.list()] == ["report"]
    assert len(old.rhythms.history("report")) == len(old.deliveries.list(receptor="report")) == 4
    assert [name for name, _ in handled] == ["report", "report", "digest", "report"]


def test_renamed_from_that_is_added_later_joins_the_two_histories(boot, clock):
    for source in (scheduled("report", "0 * * * *"), scheduled("digest", "0 * * * *")):
        engine = boot(source)
        engine.run_until(clock.now() + timedelta(hours=1))
        engine.stop()
    engine = boot(scheduled("digest", "0 * * * *", "renamed_from='report'"))
    engine.run_until(clock.now() + timedelta(hours=1))
    assert [(each.name, each.state) for each in engine.rhythms.list()] == [("digest", "active")]
    assert len(engine.rhythms.history("digest")) == 3


def test_a_long_job_keeps_its_turn_across_a_rename(release, clock, handled):
    started, finish = threading.Event(), threading.Event()
    slow = scheduled("report", "0 * * * *") + "    started.set()\n    finish.wait(60)\n"
    old = release(slow, started=started, finish=finish)
    old.start()
    old.rhythms.run_now("report")
    assert started.wait(20)
    new = release(scheduled("digest", "0 * * * *", "renamed_from='report'"))
    new.run_until_idle()
    new.rhythms.run_now("digest")
    new.run_until_idle()
    assert [each.state for each in new.deliveries.list()] == ["queued", "running"]
    finish.set()
    wait_until(lambda: new.deliveries.list()[1].state == "succeeded")
    new.run_until_idle()
    assert [name for name, _ in handled] == ["report", "digest"]


def test_a_former_name_that_is_still_in_use_is_refused(boot, engine):
    with pytest.raises(ConfigurationError, match='renamed from "a", which is still declared'):
        boot(receptor("a") + receptor("b", options="renamed_from='a'"))
    with pytest.raises(InvalidInput, match="the name that it still has"):
        engine.on("order", name="a", renamed_from="a")(print)


def test_a_run_is_taken_only_by_the_workflow_in_force(boot, clock, handled):
    old = boot(workflow("ship", "reserve", "wait", "send"))
    new = boot(workflow("ship", "reserve", "wait", "fraud", "send"))
    old.emit("order", {"n": 1})
    old.run_until_idle()
    assert handled == []
    run_for(clock, 1, old, new)
    clock.advance("1h")
    step(new, old)
    assert [name for name, _ in handled] == ["reserve", "fraud", "send"]

    new.stop()
    old.emit("order", {"n": 2})
    old.run_until_idle()
    assert handled[-1] == ("reserve", 2)


def test_an_unchanged_workflow_is_taken_by_both_releases(boot, handled):
    old = boot(workflow("ship", "send"))
    boot(workflow("ship", "send") + receptor("mail", "other"))
    old.emit("order", {"n": 1})
    old.run_until_idle()
    assert handled == [("send", 1)]


ALERT = "@engine.on('rhythms.held')\ndef alert(signal):\n    alerts.append(signal.payload)\n"


@pytest.mark.parametrize("replacement", ["", workflow("deliver", "reserve", "wait", "send")])
def test_a_run_whose_workflow_has_gone_is_held_and_goes_on_when_it_returns(
    boot, clock, handled, replacement
):
    alerts, ship = [], workflow("ship", "reserve", "wait", "send")
    engine = boot(ALERT + ship, alerts=alerts)
    engine.emit("order", {"n": 1})
    engine.run_until_idle()
    engine.stop()

    engine = boot(ALERT + replacement, alerts=alerts)
    (run,) = engine.deliveries.list("held")
    assert run.error == 'the workflow "ship" is no longer declared, and no engine has its code'
    assert [(each["receptor"], each["delivery_id"]) for each in alerts] == [("ship", run.id)]
    (problem,) = engine.health().problems
    assert problem.startswith('1 delivery is held, as "ship" is no longer declared')
    assert engine.deliveries.count()["held"] == 1
    with pytest.raises(Exception, match="is held, as the workflow"):
        engine.deliveries.retry(run.id)
    engine.stop()

    engine = boot(ALERT + ship, alerts=alerts)
    assert engine.deliveries.get(run.id).state == "sleeping"
    assert (engine.deliveries.get(run.id).error, engine.health().healthy) == (None, True)
    engine.run_until(clock.now() + timedelta(hours=1))
    assert handled == [("reserve", 1), ("send", 1)]


def test_renamed_from_carries_a_held_run_over(boot, clock, handled):
    engine = boot(workflow("ship", "reserve", "wait", "send"))
    engine.emit("order", {"n": 1})
    engine.run_until_idle()
    engine.stop()
    engine = boot(workflow("deliver", "reserve", "wait", "send"))
    engine.run_until(clock.now() + timedelta(days=40))
    assert [each.state for each in engine.deliveries.list()] == ["held"]
    engine.stop()
    engine = boot(workflow("deliver", "reserve", "wait", "send", options="renamed_from='ship'"))
    (run,) = engine.deliveries.list()
    assert (run.receptor, run.state) == ("deliver", "succeeded")
    assert handled == [("reserve", 1), ("send", 1)]


def test_retrying_what_no_code_can_run_promises_nothing(boot):
    engine = boot(receptor("keep", "other") + receptor("mail") + "    raise ValueError\n")
    engine.emit("order")
    engine.run_until_idle()
    engine.stop()
    engine = boot(receptor("keep", "other"))
    (failed,) = engine.deliveries.list("failed")
    assert engine.deliveries.retry(failed.id).state == "held"
    engine.receptors.remove("mail")
    cancelled = engine.deliveries.get(failed.id)
    assert (cancelled.state, cancelled.error) == ("cancelled", "ValueError")
    assert engine.health().healthy


def test_held_deliveries_and_renames_survive_an_export(boot, release, tmp_path, clock):
    engine = boot(workflow("ship", "reserve", "wait", "send"))
    engine.emit("order")
    engine.run_until_idle()
    engine.stop()
    engine = boot(workflow("deliver", "reserve"))
    copy = Engine(tmp_path / "copy.db", clock=clock)
    copy.restore(engine.export())
    assert list(copy.export()) == list(engine.export())
    assert [each.state for each in copy.deliveries.list()] == ["held"]
    copy.close()


@pytest.mark.parametrize("options", ["", "renamed_from='send_mail'"])
def test_a_backlog_that_moves_in_several_batches_is_never_held(boot, handled, monkeypatch, options):
    monkeypatch.setattr(handover, "BATCH", 3)
    alerts = []
    old = boot(ALERT + receptor("send_mail"), alerts=alerts)
    old.stop()
    for n in range(10):
        old.emit("order", {"n": n})
    boot(ALERT + receptor("send_email", options=options), alerts=alerts)
    assert (sorted(handled), alerts) == ([("send_email", n) for n in range(10)], [])


def test_a_long_job_keeps_its_turn_when_the_backlog_behind_it_fills_a_batch(
    release, handled, monkeypatch
):
    monkeypatch.setattr(handover, "BATCH", 3)
    started, finish = threading.Event(), threading.Event()
    slow = receptor("post", options="overlap='queue'") + "    started.set()\n    finish.wait(60)\n"
    old = release(slow, started=started, finish=finish)
    old.start()
    try:
        for n in range(10):
            old.emit("order", {"n": n})
        assert started.wait(20)
        new = release(receptor("book", options="overlap='queue', renamed_from='post'"))
        new.run_until_idle()
        assert handled == [("post", 0)]
    finally:
        finish.set()
    old.stop()
    new.run_until_idle()
    assert handled == [("post", 0), *(("book", n) for n in range(1, 10))]


# SQLite has one writer at a time, and no row locks.
on_postgres = pytest.mark.parametrize("any_database", ["postgres"], indirect=True)


@pytest.fixture
def caller(database):
    """A connection of the application's."""
    with psycopg.connect(database) as connection:
        yield connection


@on_postgres
def test_an_engine_stops_while_another_replica_is_seeding(boot, caller):
    engine = boot(receptor("mail"))
    caller.execute("SELECT 1 FROM rhythms_deployments FOR NO KEY UPDATE")
    stopping = threading.Thread(target=engine.stop)
    stopping.start()
    stopping.join(20)
    stopped = not stopping.is_alive()
    caller.rollback()
    assert stopped


@on_postgres
def test_a_boot_that_loses_a_deadlock_seeds_again(boot, release, caller, postgres):
    boot(SIX).stop()
    new = release(scheduled("report", "0 7 * * *", "concurrency=2"))
    # Cancelling locks a rhythm and then its receptor. Seeding locks them the other way round.
    caller.execute("SET deadlock_timeout = '1min'")
    caller.execute("SELECT 1 FROM rhythms_rhythms FOR NO KEY UPDATE")
    with ThreadPoolExecutor() as threads:
        booting = threads.submit(new.run_until_idle)
        wait_until(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        caller.execute("SELECT 1 FROM rhythms_receptors FOR NO KEY UPDATE")
        caller.commit()
        booting.result()
    assert cron_of(new) == "0 7 * * *"


def test_former_names_with_nothing_left_are_not_searched(boot, clock, handled, monkeypatch):
    old = boot(receptor("a"))
    old.emit("order", {"n": 1})
    old.run_until_idle()
    old.stop()
    boot(receptor("b", options="renamed_from='a'")).stop()
    engine = boot(receptor("c", options="renamed_from='b'"))
    assert [each.receptor for each in engine.deliveries.list()] == ["c"]
    searched = []
    monkeypatch.setattr(handover.Handover, "_move", lambda *arguments: searched.append(arguments))
    run_for(clock, 2, engine)
    assert searched == []

    monkeypatch.undo()
    engine.stop()
    rolled_back = boot(receptor("a"))
    assert [each.receptor for each in rolled_back.deliveries.list()] == ["a"]
    assert (active(rolled_back), handled) == (["a"], [("a", 1)])
