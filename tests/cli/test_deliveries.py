"""Progress, tracebacks and the reason for a hold, in `runs` and `logs`."""

from contextlib import closing

import pytest

from rhythms import Engine
from tests.support.deliveries import HELD_REASON, SECRET, failed, held, reporting


@pytest.fixture
def database(any_database):
    return any_database


@pytest.mark.parametrize(
    ("done", "of", "words"),
    [(0, 10, "0 of 10 done"), (1200, None, "1,200 done"), (1 / 3, 1, "0.33 of 1 done")],
)
def test_progress_is_shown_only_while_it_runs(rhythms, engine, done, of, words):
    with reporting(engine, done, of) as id_:
        for command in ["runs"], ["runs", id_], ["logs", id_]:
            assert words in rhythms(*command, engine=engine).words
        assert rhythms("runs", id_, "--json", engine=engine).json["progress"] == {
            "done": done,
            "of": of,
        }
    assert engine.deliveries.get(id_).progress is None


def test_a_failure_shows_its_masked_traceback_once(rhythms, engine, monkeypatch):
    id_ = failed(engine, monkeypatch)
    for command in ["runs", id_], ["logs", id_], ["runs", "--json"]:
        out = rhythms(*command, engine=engine).out
        assert out.count("in charge_card") == 1
        assert SECRET not in out


def test_each_attempt_keeps_its_own_traceback(rhythms, engine):
    errors = [KeyError("second"), ValueError("first")]

    @engine.on("go")
    def work(signal):
        if errors:
            raise errors.pop()

    engine.emit("go")
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list()
    engine.deliveries.retry(delivery.id)
    engine.run_until_idle()
    assert engine.deliveries.get(delivery.id).traceback.endswith("KeyError: 'second'")
    logged = rhythms("logs", engine=engine).out
    assert logged.index("! ValueError: first") < logged.index("! KeyError: 'second'")
    engine.deliveries.retry(delivery.id)
    engine.run_until_idle()
    assert "Traceback" not in rhythms("runs", delivery.id, engine=engine).out


def test_a_held_delivery_says_why(rhythms, make_engine):
    engine, id_ = held(make_engine)
    for command in ["runs"], ["runs", id_], ["logs", id_], ["status"]:
        assert HELD_REASON in rhythms(*command, engine=engine).words


def test_a_run_shows_the_traceback_of_its_failed_call_step(rhythms, write):
    steps = "steps: [{name: parse, call: 'json:loads'}]"
    folder = write({"workflows/parse.yaml": f"name: parse\non: go\n{steps}"})
    with closing(Engine.from_deployment(folder)) as engine:
        engine.run_until_idle()
        engine.emit("go")
        engine.run_until_idle()
        (run,) = engine.deliveries.list("failed")
        for command in "runs", "logs":
            assert rhythms(command, run.id, engine=engine).out.count(", in loads") == 1
