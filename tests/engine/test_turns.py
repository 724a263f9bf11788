"""Who has a rhythm's turn: while the engine stops, after a failure, and between triggers."""

import threading
from datetime import timedelta

import pytest

from rhythms import Deadline, Every, Retry, Rhythm, Step, Workflow
from tests.conftest import START
from tests.support.waiting import wait_until


def test_an_engine_that_is_stopping_goes_on_firing_and_says_so(make_engine, clock):
    engine, observer = make_engine(), make_engine()
    started, finish, ticks = threading.Event(), threading.Event(), []
    engine.on("long", name="long")(lambda signal: started.set() or finish.wait(60))
    engine.scheduled(Every("10s"), name="often", catchup="skip")(ticks.append)
    engine.emit("long")
    engine.start()
    assert started.wait(20)
    stopping = threading.Thread(target=engine.stop)
    stopping.start()
    wait_until(lambda: observer.health().workers[0].stopping)
    for fired in range(1, 6):
        clock.advance("10s")
        wait_until(lambda: len(observer.rhythms.history("often")) == fired)  # noqa: B023
        wait_until(lambda: [w.seen_at for w in observer.health().workers] == [clock.now()])
    problem = "the engine is stopping: it finishes its work, and starts nothing new"
    assert observer.health().problems == engine.health().problems == (problem,)
    finish.set()
    stopping.join()
    assert [each.missed_count for each in observer.rhythms.history("often")] == [0] * 5
    assert ticks == []


def test_a_deployment_stays_healthy_while_one_of_its_replicas_stops(make_engine):
    leaving, staying, observer = make_engine(), make_engine(), make_engine()
    started, finish = threading.Event(), threading.Event()
    leaving.on("long", name="long")(lambda signal: started.set() or finish.wait(60))
    leaving.emit("long")
    leaving.start()
    staying.run_until_idle()
    assert started.wait(20)
    stopping = threading.Thread(target=leaving.stop)
    stopping.start()
    wait_until(lambda: any(each.stopping for each in observer.health().workers))
    assert observer.health().healthy
    finish.set()
    stopping.join()


@pytest.mark.parametrize("overlap", [None, "skip", "queue"])
def test_an_alert_that_keeps_failing_holds_no_later_run_back(engine, overlap):
    runs = []

    def work(signal):
        runs.append(signal)
        assert len(runs) > 1

    def alert():
        raise Retry("503", after="10m")

    engine.include(
        Workflow(
            name="sync",
            schedule="*/10 * * * *",
            overlap=overlap,
            steps=[Step(name="work", call=work)],
            on_failure=[Step(name="alert", call=alert)],
        )
    )
    engine.run_until(START + timedelta(hours=4))
    assert len(runs) == 24
    assert engine.deliveries.list()[-1].state == "retrying"
    assert engine.health().healthy


@pytest.fixture
def slow_workflow(engine):
    """Declares a workflow whose first run is in backoff for an hour, and so has the turn."""
    began = []

    def work(signal):
        began.append(signal.name)
        if len(began) == 1:
            raise Retry("busy", after="1h")

    def declare(**options):
        steps = [Step(name="work", call=work)]
        engine.include(
            Workflow(name="sync", schedule="30 12 * * *", on="changed", steps=steps, **options)
        )
        engine.run_until(START + timedelta(minutes=30))
        return began

    return declare


def states(engine):
    return [each.state for each in reversed(engine.deliveries.list())]


def test_a_scheduled_workflow_has_one_turn_for_all_its_runs(engine, clock, slow_workflow):
    began = slow_workflow()
    engine.emit("changed")
    engine.emit("changed")
    engine.deadlines.arm(Deadline("soon", START, "changed"))
    engine.rhythms.put(Rhythm("other", Every("1d"), signal="changed"))
    engine.rhythms.run_now("other")
    engine.run_until_idle()
    assert states(engine) == ["retrying", *["queued"] * 4]
    engine.run_until(clock.now() + timedelta(hours=1))
    assert began == ["sync", "sync", *["changed"] * 4]


def test_a_stated_overlap_drops_an_emit_but_never_a_run_by_hand(engine, slow_workflow):
    slow_workflow(overlap="skip")
    engine.emit("changed")
    engine.rhythms.run_now("sync")
    engine.run_until_idle()
    assert states(engine) == ["retrying", "skipped", "queued"]


def test_overlap_allow_still_runs_them_side_by_side(engine, slow_workflow):
    slow_workflow(overlap="allow")
    engine.emit("changed")
    engine.run_until_idle()
    assert states(engine) == ["retrying", "succeeded"]


def test_cancelling_a_deadline_finds_its_run_in_the_shared_turn(engine, slow_workflow):
    slow_workflow()
    for key in ("first", "second"):
        engine.deadlines.arm(Deadline(key, START, "changed"))
        engine.run_until_idle()
    engine.deadlines.cancel("first")
    engine.run_until_idle()
    assert states(engine) == ["retrying", "cancelled", "queued"]
