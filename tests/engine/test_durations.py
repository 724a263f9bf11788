"""A run keeps its start, and no duration includes the time that it lay failed or cancelled."""

import asyncio
import logging
import threading
from datetime import timedelta

import pytest

from rhythms import Every, GiveUp, Rhythm, Workflow
from rhythms.model.receptor import Event
from rhythms.workflows.journal import summarize
from tests.conftest import START
from tests.support.command import call
from tests.support.waiting import wait_until


def seconds(number):
    return timedelta(seconds=number)


def steps(engine, run):
    return {step.name: step.duration for step in summarize(engine.deliveries.journal(run.id))}


@pytest.fixture
def begin(engine, clock):
    """Starts a delivery that never ends by itself, and lets it run for 24 s."""

    def begin(**options):
        begun = threading.Event()

        @engine.on("go", **options)
        async def work(signal):
            begun.set()
            await asyncio.Event().wait()

        engine.start()
        engine.emit("go")
        assert begun.wait(30)
        for _ in range(3):
            clock.advance("8s")
            wait_until(lambda: [each.seen_at for each in engine.health().workers] == [clock.now()])
        return engine.deliveries.list()[0].id

    return begin


def test_a_run_that_is_cancelled_after_24_s_took_24_s(engine, begin):
    run = begin()
    engine.deliveries.cancel(run)
    wait_until(lambda: engine.deliveries.get(run).ended_at)
    ended = engine.deliveries.get(run)
    assert (ended.state, ended.started_at, ended.duration) == ("cancelled", START, seconds(24))


@pytest.mark.parametrize(("once", "duration"), [(False, None), (True, seconds(24))])
def test_a_run_that_a_shutdown_cuts_off_keeps_its_start(engine, begin, once, duration):
    run = begin(at_most_once=once)
    engine.stop(timeout=0)
    wait_until(lambda: engine.deliveries.get(run).state != "running")
    cut_off = engine.deliveries.get(run)
    assert (cut_off.started_at, cut_off.duration) == (START, duration)


def test_the_days_that_it_lay_failed_do_not_count(engine, clock, caplog, capsys):
    calls = []

    @engine.on("beat")
    def work(signal):
        clock.advance("4s")
        calls.append(signal)
        if len(calls) < 3:
            raise GiveUp("not yet")

    engine.rhythms.put(Rhythm("beat", Every("300d")))
    engine.rhythms.run_now("beat")
    engine.run_until_idle()
    (run,) = engine.deliveries.list()
    with caplog.at_level(logging.INFO, "rhythms"):
        for _ in range(2):
            clock.advance("2d")
            engine.deliveries.retry(run.id)
            engine.run_until_idle()
    run = engine.deliveries.get(run.id)
    assert (run.state, run.started_at, run.duration) == ("succeeded", START, seconds(12))
    assert engine.rhythms.history("beat")[0].duration == seconds(12)
    assert "work succeeded in 12s" in caplog.text
    for command in ["history", "beat"], ["runs"]:
        assert " 12s" in call(capsys, *command, engine=engine).words


def test_a_duration_survives_an_export(engine, make_engine, clock):
    engine.include(Workflow(name="nap", on="go", steps=[{"name": "wait", "sleep": "1h"}]))
    engine.emit("go")
    engine.run_until(START + seconds(24))
    (run,) = engine.deliveries.list()
    engine.deliveries.cancel(run.id)
    assert steps(engine, run) == {"wait": seconds(24)}
    clock.advance("2d")
    engine.deliveries.retry(run.id)
    engine.run_until_idle()
    assert steps(engine, run) == {"wait": seconds(24)}

    copy = make_engine(database=":memory:")
    copy.restore(engine.export())
    assert [(each.state, each.duration) for each in copy.deliveries.list()] == [
        ("succeeded", seconds(24))
    ]


def test_a_steps_duration_is_that_of_its_attempts(engine, clock, monkeypatch):
    left = [GiveUp("not yet")]

    def send(*_):
        clock.advance("4s")
        if left:
            raise left.pop()

    monkeypatch.setitem(globals(), "send", send)
    engine.include(
        Workflow(name="mail", on="go", steps=[{"name": "send", "call": f"{__name__}:send"}])
    )
    engine.emit("go")
    engine.run_until_idle()
    (run,) = engine.deliveries.list()
    clock.advance("1d")
    engine.deliveries.cancel(run.id)
    clock.advance("1d")
    engine.deliveries.retry(run.id)
    engine.run_until_idle()
    assert steps(engine, run) == {"send": seconds(8)}
    assert engine.deliveries.get(run.id).duration == seconds(8)


def test_a_step_that_was_cut_off_for_good_ends_with_its_run():
    journal = [
        Event(at=START + seconds(at), kind=kind, step=step, detail={})
        for at, kind, step in [
            (0, "step_started", "send"),
            (5, "cut_off", None),
            (900, "retried", None),
            (900, "step_started", "send"),
            (903, "step_succeeded", "send"),
        ]
    ]
    assert summarize(journal[:2])[0].duration == seconds(5)
    assert summarize(journal)[0].duration == seconds(8)
