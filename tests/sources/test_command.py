import json

import pytest

from rhythms import Cron
from rhythms.actions import Workspace
from rhythms.sources import Command
from tests.sources.samples import day, problems
from tests.support.waiting import wait_until


def line(key, days, **more):
    return json.dumps({"key": key, "at": day(days).isoformat(), **more}, ensure_ascii=False) + "\n"


def add(engine, folder, run="cat lines", variables=None, **options):
    workspace = Workspace(folder.path, variables or {})
    engine.add_source(Command("trials", run, workspace=workspace, **options))


@pytest.fixture
def prints(engine, folder, clock):
    """Has the command print this at its next run, and gives the days that are then armed."""
    add(engine, folder, ". ./script")

    def prints(text, then=""):
        folder.write("lines", text)
        folder.write("script", f"cat lines; {then}")
        clock.advance("5m")
        engine.run_until_idle()
        return {each.key: (each.at - day(0)).days for each in engine.deadlines.list()}

    return prints


def test_deadlines_follow_what_the_command_prints(prints, engine, received):
    assert prints(line("a", 1) + line(42, 2) + line("c", 3)) == {
        "trials:a": 1,
        "trials:42": 2,
        "trials:c": 3,
    }
    text = "\ufeff" + line("a", -1, payload={"x": "a\u2028b"}) + '\n{"key": 42, "at": null}'
    assert prints(text.replace("\n", "\r\n")) == {}
    assert [(each.name, each.payload) for each in received] == [("trials", {"x": "a\u2028b"})]
    assert engine.health().healthy


def test_a_command_that_fails_changes_nothing(prints, engine):
    prints(line("a", 1))
    assert prints(line("b", 2), then="echo no database >&2; exit 3") == {"trials:a": 1}
    assert "the command exited with status 3: no database" in problems(engine)
    assert prints("", then="cat absent | sort") == {"trials:a": 1}
    assert "printed only to standard error, so its deadlines are kept: cat:" in problems(engine)
    assert prints("") == {}


@pytest.mark.parametrize(
    ("bad", "fault", "left"),
    [
        ('{"key": "a", "at": "2027-', "is not a JSON object", "abc"),
        ('{"at": "2027-03-01T09:00Z"}', '"key" must be text', "abc"),
        ('{"key": "a", "at": 1800000000}', "at: must be text", "ac"),
        ('{"key": "a", "at": "2027-03-01 09:00"}', 'at: "2027-03-01 09:00" has no offset', "ac"),
        ('{"key": "a"}', '"at" is missing', "ac"),
        (line("a", 1, payload=[1]), "payload must be a mapping", "ac"),
        (line("a", 1, paylod={}), '"paylod" is not a known key; did you mean "payload"?', "ac"),
    ],
)
def test_a_bad_line_is_reported_and_keeps_what_it_may_have_meant(prints, engine, bad, fault, left):
    prints(line("a", 1) + line("b", 1))
    assert list(prints(line("c", 1) + bad)) == [f"trials:{key}" for key in left]
    assert f"line 2 of its output: {fault}" in problems(engine)


def test_it_runs_at_boot_and_on_its_schedule_in_the_engines_zone(make_engine, folder):
    engine = make_engine(timezone="Asia/Tokyo")
    add(engine, folder, ["sh", "-c", "echo >> runs"], schedule=Cron("0 6 * * *"))
    # Six in Tokyo is nine hours after the start.
    for days, runs in ((0.37, 1), (0.38, 2), (3, 4)):
        engine.run_until(day(days))
        assert len((folder / "runs").read_text()) == runs


def test_a_command_that_hangs_is_ended_by_its_timeout(engine, folder):
    add(engine, folder, "sleep 600", timeout="100ms")
    engine.run_until_idle()
    assert "the command timed out after 100ms" in problems(engine)


def test_stopping_the_engine_ends_the_command(engine, folder):
    add(engine, folder, "trap 'touch ended' TERM; touch began; sleep 600 & wait")
    with engine:
        wait_until((folder / "began").exists)
    assert (folder / "ended").exists()


def test_secrets_reach_neither_the_database_nor_a_problem(engine, folder):
    payload = {"url": "http://host:80", "mail": "a@b"}
    lines = [
        line("a", 1, payload=payload),
        line("b", 1, payload={"said": ["is hunter2hunter2"]}),
        line("hunter2hunter2", 1),
        '{"key": "d", "at": "hunter2hunter2"}',
    ]
    folder.write("lines", "".join(lines))
    add(engine, folder, variables={"TRIALS_TOKEN": "hunter2hunter2"})
    engine.run_until_idle()
    assert [(each.key, each.payload) for each in engine.deadlines.list()] == [("trials:a", payload)]
    assert "line 2 of its output: its payload holds a secret" in problems(engine)
    assert "line 3 of its output: its key holds a secret" in problems(engine)
    assert "hunter2" not in "".join(engine.export())
    assert '"[redacted]" is not a real date' in problems(engine)
