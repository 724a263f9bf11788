import shutil
from datetime import timedelta

import pytest

from rhythms import (
    ConfigurationError,
    Conflict,
    Cron,
    Engine,
    Every,
    InvalidInput,
    Receptors,
    Rhythm,
)
from tests.conftest import START
from tests.support.sql import execute

BRIEF = 'name: brief\nperiod: daily\nphase: "06:00"\n'
FLOW = "name: post\non: brief\nsteps:\n  - name: tell\n    emit: posted\n"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "home"
    for name in ("rhythms", "workflows"):
        (folder / name).mkdir(parents=True)
    (folder / "deployment.yaml").write_text("name: home\n")
    (folder / "rhythms/brief.yaml").write_text(BRIEF)
    return folder


@pytest.fixture
def boot(folder, database, clock):
    """Stops the engine that is up, if there is one, and boots the folder again."""
    engines = []

    def boot():
        if engines:
            engines[-1].close()
        engines.append(Engine.from_deployment(folder, database, clock))
        engines[-1].run_until_idle()
        return engines[-1]

    yield boot
    engines[-1].close()


def in_module(module, function):
    function.__module__ = module
    return function


def states(engine):
    return {each.name: each.state for each in engine.rhythms.list()}


def test_later_boots_change_nothing(boot, clock):
    first = boot().rhythms.get("brief")
    clock.advance("1h")
    engine = boot()
    assert engine.rhythms.get("brief") == first
    assert engine.apply() == []


def test_a_weekly_interval_fires_weekly_though_it_is_deployed_daily(boot, folder, clock):
    for day in range(15):
        (folder / "rhythms/brief.yaml").write_text(
            f"name: brief\nevery: 7d\nemits: {{payload: {{release: {day}}}}}\n"
        )
        (folder / "deployment.yaml").write_text(f"name: home\ntimezone: Etc/GMT+{day % 2}\n")
        engine = boot()
        clock.advance("1d")
    assert [(r.intended_at - START).days for r in engine.rhythms.history("brief")] == [14, 7]


def test_a_pause_survives_any_change_and_a_retime_all_but_the_schedules(boot, folder):
    engine = boot()
    engine.rhythms.retime("brief", phase="07:00")
    engine.rhythms.pause("brief")
    (folder / "rhythms/brief.yaml").write_text(BRIEF + "catchup: all\n")
    assert [str(each) for each in engine.apply(dry_run=True)] == ["changed rhythm brief (options)"]
    assert engine.rhythms.get("brief").catchup == "fire_once"
    status = boot().rhythms.get("brief")
    assert (status.state, status.schedule.phase, status.catchup) == ("paused", "07:00", "all")

    (folder / "rhythms/brief.yaml").write_text(BRIEF.replace("06:00", "08:00"))
    status = boot().rhythms.get("brief")
    assert (status.state, status.schedule.phase) == ("paused", "08:00")


def test_a_renamed_template_retires_and_only_the_new_one_fires(boot, folder, clock):
    boot().rhythms.put(Rhythm("made.by.hand", Every("1000d")))
    clock.advance("1d")
    (folder / "rhythms/brief.yaml").write_text(BRIEF.replace("brief", "digest"))
    engine = boot()
    engine.run_until(clock.now() + timedelta(days=1))
    assert states(engine) == {"brief": "retired", "digest": "active", "made.by.hand": "active"}
    assert [s.name for s in engine.signals.list()] == ["digest"]
    assert [r.missed_count for r in engine.rhythms.history("brief")] == [1]

    (folder / "rhythms/brief.yaml").write_text(BRIEF)
    engine = boot()
    assert (states(engine)["brief"], len(engine.rhythms.history("brief"))) == ("active", 1)


def test_a_first_boot_with_problems_reports_them_all_and_changes_nothing(folder, database, clock):
    (folder / "rhythms/bad.yaml").write_text(
        "name: a\ncron: 0 22-2 * * *\n---\nname: b\nevry: 1m\n"
    )
    engine = Engine.from_deployment(folder, database, clock)
    with pytest.raises(ConfigurationError) as refusal:
        engine.run_until_idle()
    assert {(p.file, p.line) for p in refusal.value.problems} >= {
        ("rhythms/bad.yaml", n) for n in (2, 5)
    }
    assert engine.rhythms.list() == []
    engine.close()


def test_a_typo_and_a_reboot_do_not_stop_everything(boot, folder, clock):
    (folder / "workflows/post.yaml").write_text(FLOW)
    boot()
    (folder / "rhythms/brief.yaml").write_text(BRIEF + "catchp: all\n")
    (folder / "workflows/post.yaml").write_text(FLOW.replace("steps", "stesp"))
    (folder / "rhythms/new.yaml").write_text("name: new\nevery: 1d\n")
    clock.advance("1d")
    engine = boot()
    assert states(engine) == {"brief": "active", "new": "active"}
    assert [d.state for d in engine.deliveries.list()] == ["waiting"]
    assert any("rhythms/brief.yaml:4" in problem for problem in engine.health().problems)
    with pytest.raises(ConfigurationError):
        engine.apply()

    (folder / "rhythms/brief.yaml").write_text(BRIEF)
    (folder / "workflows/post.yaml").write_text(FLOW)
    engine.reload()
    engine.run_until_idle()
    assert [d.state for d in engine.deliveries.list()] == ["succeeded"]
    assert engine.health().healthy


def test_a_folder_that_goes_missing_retires_nothing(boot, folder):
    engine = boot()
    shutil.rmtree(folder)
    engine.reload()
    assert states(engine) == {"brief": "active"}


def test_a_one_time_template_that_has_passed_completes_without_firing(boot, folder):
    (folder / "rhythms/brief.yaml").write_text("name: brief\nat: 2020-01-01T00:00Z\n")
    engine = boot()
    assert (states(engine), engine.signals.list()) == ({"brief": "completed"}, [])


def test_a_process_retires_only_within_the_modules_that_it_loaded(make_engine):
    def booted(**modules):
        engine = make_engine()
        for module, names in modules.items():
            for name in names.split():
                engine.scheduled("0 6 * * *", name=name)(in_module(module, lambda signal: None))
        engine.run_until_idle()
        engine.stop()
        return engine

    booted(billing="invoice dun", mail="digest")
    engine = booted(billing="invoice")
    assert states(engine) == {"digest": "active", "dun": "retired", "invoice": "active"}
    assert [r.name for r in engine.receptors.list() if r.state == "retired"] == ["dun"]
    engine = booted(billing="dun", mail="digest invoice")
    assert set(states(engine).values()) == {"active"}
    assert engine.rhythms.get("invoice").origin == "module:mail"


def test_a_receptor_that_a_live_process_hosts_is_not_retired(make_engine):
    old, new = make_engine(), make_engine()
    old.on("a", name="legacy")(print)
    new.on(["a", "b"], name="modern")(print)
    old.run_until_idle()
    new.run_until_idle()
    assert {r.state for r in new.receptors.list()} == {"active"}
    with pytest.raises(Conflict, match="running engine"):
        new.receptors.remove("legacy")

    old.stop()
    new.emit("a")
    new.receptors.remove("legacy")
    new.emit("a")
    assert [d.state for d in new.deliveries.list(receptor="legacy")] == ["cancelled"]


def test_a_name_that_two_live_origins_declare_is_refused(boot, make_engine):
    boot()
    other = make_engine(deployment="home")
    other.scheduled("0 9 * * *", name="brief")(print)
    with pytest.raises(ConfigurationError, match="also declared by the deployment's folder"):
        other.run_until_idle()


def test_running_without_seeding_leaves_the_rhythms_as_they_were_applied(
    boot, folder, database, clock
):
    boot().close()
    (folder / "rhythms/brief.yaml").write_text("name: other\nevery: 1h\n")
    engine = Engine.from_deployment(folder, database, clock)
    engine.start(seed=False)
    assert states(engine) == {"brief": "active"}
    engine.close()


def test_next_fires_follow_a_change_of_the_zone_data(boot, database):
    right = boot().rhythms.get("brief").next_fire_at
    execute(
        database,
        "UPDATE rhythms_rhythms SET next_tick = next_tick + 3600000000, "
        "due_at = due_at + 3600000000",
    )
    assert boot().rhythms.get("brief").next_fire_at == right + timedelta(hours=1)
    execute(database, """UPDATE rhythms_notes SET value = '"1999a"' WHERE key = 'zone data'""")
    assert boot().rhythms.get("brief").next_fire_at == right


def test_receptors_can_be_declared_apart_and_while_running(engine):
    billing, got = Receptors(), []
    billing.on("a", name="first")(got.append)
    engine.include(billing)
    engine.include(billing)
    engine.run_until_idle()
    billing.scheduled(Cron("0 13 * * *"), name="second")(got.append)
    engine.emit("a")
    engine.run_until(START + timedelta(hours=1))
    assert [s.name for s in got] == ["a", "second"]
    with pytest.raises(Conflict, match='already declares a receptor called "first"'):
        engine.on("b", name="first")(got.append)
    with pytest.raises(InvalidInput, match=r"must take \(signal\)"):
        engine.on("b", name="third")(lambda: None)


def test_numbers_reach_a_command_as_they_were_typed(boot, folder):
    flow = "name: post\non: go\nsteps:\n  - {name: say, run: [echo, 3.10, +49123, 1e3]}\n"
    (folder / "workflows/post.yaml").write_text(flow)
    engine = boot()
    engine.emit("go")
    engine.run_until_idle()
    assert engine.deliveries.list()[0].output == "3.10 +49123 1e3"


def test_a_writer_of_the_old_release_does_not_undo_the_new_ones_subscription(make_engine):
    def release(*patterns):
        engine = make_engine()
        engine.on(patterns, name="mail")(lambda signal: got.append(signal.name))
        return engine

    got = []
    release("joined").apply()
    worker = release("joined", "left")
    worker.run_until_idle()
    release("joined").emit("joined")
    worker.emit("left")
    worker.run_until_idle()
    assert sorted(got) == ["joined", "left"]

    # The next release's writer does not have to wait for its worker, nor does a rollback's.
    release("joined", "left", "paid").emit("paid")
    assert worker.receptors.list()[0].patterns == ("joined", "left", "paid")
    worker.stop()
    release("joined", "left").emit("left")
    assert worker.receptors.list()[0].patterns == ("joined", "left")


def test_removing_the_receptor_of_a_deleted_module_retires_its_rhythm(make_engine, clock):
    old, new = make_engine(), make_engine()
    for name in ("invoice", "dun"):
        old.scheduled(Every("1h"), name=name)(in_module("billing", lambda signal: None))
    old.apply()
    new.run_until(START + timedelta(minutes=90))
    new.receptors.remove("dun")
    assert states(new) == {"dun": "retired", "invoice": "active"}
    new.receptors.remove("invoice")
    assert [d.state for d in new.deliveries.list()] == ["cancelled"] * 2
    assert new.health().healthy
    new.rhythms.remove("dun")
    old.apply()
    assert states(new) == {"dun": "active", "invoice": "active"}


def test_only_receptors_and_workflows_can_be_included(engine):
    with pytest.raises(InvalidInput, match="a Workflow or Alerts, not <module 'shutil'"):
        engine.include(shutil)
