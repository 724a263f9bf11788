"""Limits, rates and locks in a workflow's file."""

import textwrap
from contextlib import closing
from datetime import timedelta

import jsonschema
import pytest
import yaml

from rhythms import Engine, Limit, Rate, Step, Workflow
from rhythms.app.check import check
from rhythms.app.simulation import simulate
from rhythms.deployment.schemas import schema

STEPS = "on: go\nsteps: [{name: say, emit: went}]\n"


@pytest.fixture
def deployment(tmp_path, clock):
    (tmp_path / "workflows").mkdir()
    with closing(Engine.from_deployment(tmp_path, clock=clock)) as engine:

        def write(**files):
            for name, text in files.items():
                whole = f"name: {name}\n{textwrap.dedent(text).strip()}\n{STEPS}"
                (tmp_path / "workflows" / f"{name}.yaml").write_text(whole)
            return engine

        yield write


def test_each_form_is_read_and_is_in_the_schema(deployment):
    text = """
        lock: heavy
        overlap: replace
        concurrency: [5, {count: 2, per: tenant}]
        rate: {count: 10, period: 1s, shared: vendor}
    """
    engine = deployment(backup=text)
    engine.apply()
    assert engine.receptors.list()[0].limits == (
        "the limit of 5 at once",
        "the limit of 2 at once for each tenant",
        'the limit "heavy" of 1 at once',
        'the rate "vendor" of 10 in 1s',
    )
    keys = yaml.safe_load(text) | {"name": "backup", "steps": [{"name": "say", "run": "true"}]}
    jsonschema.validate(keys, schema("workflow"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(keys | {"rate": {"count": 10}}, schema("workflow"))


def test_a_rate_in_a_file_is_shared_with_a_workflow_in_python(deployment, clock):
    engine = deployment(first="rate: {count: 1, period: 1h, shared: vendor}")
    steps, rate = [Step(name="say", emit="went")], Rate(1, "1h", shared="vendor")
    engine.include(Workflow(name="second", on="go", steps=steps, rate=rate, concurrency=Limit(1)))
    engine.run_until_idle()
    engine.emit("go")
    engine.run_until(clock.now() + timedelta(hours=2))
    late, early = (each.actual_at for each in engine.signals.list("went"))
    assert late - early == timedelta(hours=1)


def test_a_newer_run_replaces_one_that_is_open(deployment, tmp_path):
    (tmp_path / "workflows" / "deploy.yaml").write_text(
        "name: deploy\non: push\noverlap: replace\nsteps: [{name: rest, sleep: 1h}]"
    )
    engine = deployment()
    engine.run_until_idle()
    for _ in range(2):
        engine.emit("push")
        engine.run_until_idle()
    assert [each.state for each in engine.deliveries.list()] == ["sleeping", "cancelled"]


def test_a_lock_in_a_file_waits_for_a_task_that_holds_it(deployment):
    engine, seen = deployment(backup="lock: heavy"), []

    @engine.task(lock="heavy")
    def vacuum():
        engine.emit("go")
        seen.extend(each.waits_for for each in engine.deliveries.list(receptor="backup"))

    vacuum.enqueue()
    engine.run_until_idle()
    assert seen == ['the limit "heavy" of 1 at once']
    assert [each.state for each in engine.deliveries.list()] == ["succeeded", "succeeded"]


def test_mistakes_have_their_file_and_line(deployment):
    engine = deployment(
        a="lock: heavy",
        b="rate: {count: 1, period: 1s}\nconcurrency: {count: 2, shared: heavy}",
        c="concurrency:\n  count: 2\n  pre: tenant",
        d="rate: {count: 1, period: 1s, shared: vendor}",
        e="rate: {count: 0, period: 1s}",
    )
    engine.task(name="fetch", rate=Rate(2, "1s", shared="vendor"))(lambda: None)
    found = dict(str(each).split(": ", 1) for each in check(engine).problems)
    assert sorted(found) == [
        f"workflows/{each}" for each in ("b.yaml:3", "c.yaml:4", "d.yaml:2", "e.yaml:2")
    ]
    assert 'but "a" has the limit "heavy" of 1 at once' in found["workflows/b.yaml:3"]
    assert 'did you mean "per"' in found["workflows/c.yaml:4"]
    assert 'but "fetch" has the rate "vendor" of 2 in 1s' in found["workflows/d.yaml:2"]


def test_scheduled_calls_are_simulated_under_their_limits(engine, clock):
    ran = []
    export = engine.task(name="export", rate=Rate(1, "10m"))(lambda tenant: ran.append(tenant))
    for tenant in (7, 8):
        export.schedule(f"export.{tenant}", "0 3 * * *", tenant)
    assert check(engine).warnings == ()
    played = simulate(engine, clock.now(), clock.now() + timedelta(days=1))
    assert {each.starts for each in played.happenings} == {("export",)}
    assert {each.note for each in played.happenings} == {None, "waits until 2027-01-05 03:10 UTC"}
    assert (ran, engine.deliveries.list()) == ([], [])


def test_check_knows_whether_a_template_calls_a_task_that_exists(deployment, tmp_path):
    (tmp_path / "rhythms").mkdir()
    (tmp_path / "rhythms" / "a.yaml").write_text("name: a\nevery: 1h\nemits: rhythms.call.export")
    engine = deployment()
    assert 'no task is called "export"' in str(check(engine).warnings[0])
    engine.task(name="export")(lambda: None)
    assert check(engine).warnings == ()
