import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from tests.actions.lifeline import Lifeline
from tests.support.draining import step_until_draining


def test_steps_see_earlier_results_and_conditions_skip(bench):
    run = bench.start(
        {"name": "count-them", "run": """echo '{"rows": 2}'"""},
        {"name": "none", "if": 'steps["count-them"].json.rows == 0', "run": "touch oops"},
        {"name": "never", "if": False, "run": "touch oops"},
        {
            "name": "some",
            "if": "{{ steps.none.state == 'skipped' }}",
            "run": ["echo", "{{ steps['count-them'].json.rows }}{{ steps.none.output }}"],
        },
    )
    assert (run.state, run.delivery.output) == ("succeeded", "2")
    assert run.states == {
        "count-them": "succeeded",
        "none": "skipped",
        "never": "skipped",
        "some": "succeeded",
    }
    assert not (bench.folder / "oops").exists()


@pytest.mark.parametrize(
    ("printed", "taken"), [("false", "no"), ("False", "no"), ("0", "no"), ("", "no"), ("a", "yes")]
)
def test_output_that_says_false_is_false(bench, printed, taken):
    run = bench.start(
        {"name": "ask", "run": ["echo", printed]},
        bench.noting("yes", if_="steps.ask.output"),
        bench.noting("no", if_="not steps.ask.output"),
        {"name": "say", "run": "cat", "stdin": "<{{ steps.ask.output }}>"},
    )
    assert (bench.noted, run.steps["say"].output) == ([taken], f"<{printed}>")


def test_a_one_step_run_commits_two_events(bench):
    assert bench.start(bench.noting("only")).kinds == ["step_started", "step_succeeded"]


def test_output_that_is_not_json_fails_only_a_step_that_parses_it(bench):
    run = bench.start({"name": "a", "run": "echo hi"}, bench.noting("b", if_="steps.a.json"))
    assert run.state == "failed"
    assert 'the output of "a" is not JSON' in run.error


def test_each_step_has_its_own_retries_with_backoff(bench, clock):
    began = clock.now()
    run = bench.start(
        bench.noting("a", failures=2, retries=2, backoff="1m"),
        bench.noting("b", failures=9, retries=1),
        bench.noting("c"),
    )
    assert run.steps["a"].state == "retrying"
    assert timedelta(seconds=60) <= run.steps["a"].wake_at - began <= timedelta(seconds=75)
    bench.wait("1h")
    assert (run.state, run.error) == ("failed", "b: RuntimeError: b broke")
    assert bench.noted == ["a", "a", "a", "b", "b"]
    assert timedelta(seconds=180) <= run.steps["a"].ended_at - began <= timedelta(seconds=225)
    assert (run.steps["a"].attempts, run.steps["a"].error) == (3, None)


def test_on_failure_sees_the_failure_and_the_run_still_fails(bench):
    text = "{{ failure.step }}: {{ failure.error }} ({{ steps.later.state }})"
    run = bench.start(
        {"name": "dump", "run": "echo no space >&2; exit 1"},
        bench.noting("later"),
        on_failure=[{"name": "alert", "run": ["echo", text]}],
    )
    assert run.steps["alert"].output == "dump: exited with status 1: no space (pending)"
    assert (run.state, bench.noted) == ("failed", [])


def test_on_failure_is_left_alone_by_a_run_that_recovers(bench):
    run = bench.start(bench.noting("a", failures=1, retries=1), on_failure=[bench.noting("alert")])
    bench.wait("1m")
    assert (run.state, bench.noted) == ("succeeded", ["a", "a"])


def test_an_alert_is_retried_without_repeating_the_failed_step_or_other_alerts(bench):
    alerts = [bench.noting("broken", failures=9), bench.noting("flaky", failures=1, retries=1)]
    run = bench.start(bench.noting("a", failures=9), on_failure=alerts)
    bench.wait("1m")
    assert bench.noted == ["a", "broken", "flaky", "flaky"]
    assert run.error == "a: RuntimeError: a broke; then broken: RuntimeError: broken broke"


def test_a_retry_by_hand_resumes_at_the_failed_step_with_fresh_retries_and_alerts(bench):
    alerted = []
    bench.engine.on("alert", name="pager")(alerted.append)
    run = bench.start(
        bench.noting("a"),
        bench.noting("b", failures=4, retries=1),
        bench.noting("c"),
        on_failure=[{"name": "page", "emit": "alert"}],
    )
    for _ in range(2):
        bench.wait("1m")
        assert run.state == "failed"
        bench.engine.deliveries.retry(run.id)
    bench.wait("1m")
    assert (run.state, len(alerted)) == ("succeeded", 2)
    assert bench.noted == ["a", "b", "b", "b", "b", "b", "c"]


@pytest.mark.parametrize(
    ("at_most_once", "state", "noted"), [(False, "succeeded", "abbc"), (True, "failed", "ab")]
)
def test_a_journal_that_cannot_be_written_counts_as_a_crash(bench, at_most_once, state, noted):
    bench.declare(*map(bench.noting, "abc"), at_most_once=at_most_once)
    run = bench.emit(wait=False)
    with closing(sqlite3.connect(bench.folder / "rhythms.db")) as database:
        database.execute(
            """CREATE TRIGGER outage BEFORE INSERT ON rhythms_events
            WHEN NEW.step = 'b' AND NEW.kind = 'step_succeeded'
            BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"""
        )
        bench.engine.run_until_idle()
        assert "the disk is full" in run.error
        database.execute("DROP TRIGGER outage")
    bench.wait("1m")
    assert (run.state, bench.noted) == (state, list(noted))


def test_cancelling_a_run_ends_its_command_and_takes_no_further_step(bench):
    with Lifeline(bench.folder) as lifeline:
        bench.declare(
            {"name": "long", "run": f"{lifeline.hold}; sleep 600 & wait"},
            bench.noting("next"),
            on_failure=[bench.noting("alert")],
        )
        run = bench.emit(wait=False)
        with bench.engine:
            lifeline.wait_until_held()
            bench.engine.deliveries.cancel(run.id)
            assert lifeline.all_ended()
    assert (run.state, run.states, bench.noted) == ("cancelled", {"long": "cancelled"}, [])


def test_a_shutdown_waits_for_the_step_but_not_for_the_run(bench):
    begun = threading.Event()
    until_draining = step_until_draining(begun)
    steps = [{"name": "a", "call": until_draining}, bench.noting("b")]
    bench.declare(*steps)
    run = bench.emit(wait=False)
    with bench.engine:
        assert begun.wait(20)
    assert (run.states, bench.noted) == ({"a": "succeeded"}, [])
    bench.restart(*steps)
    assert (run.state, run.steps["a"].attempts, bench.noted) == ("succeeded", 1, ["b"])


def test_a_workflow_runs_on_its_own_schedule_and_skips_what_it_missed(bench, clock):
    bench.declare(bench.noting("a", failures=1), on=None, schedule={"every": "1h"})
    bench.wait("2h")
    assert bench.noted == ["a", "a"]
    clock.advance("5h30m")
    bench.engine.run_until_idle()
    assert bench.noted == ["a", "a"]
    bench.engine.rhythms.run_now("job")
    bench.wait("30m")
    assert bench.noted == ["a"] * 4
