"""Healthy means that due work moves. When it does not, health says why."""

import threading

import pytest

from rhythms import Every, current_attempt
from rhythms.engine.dispatcher import Dispatcher
from rhythms.engine.executors import thread as thread_executor
from rhythms.engine.scheduler import Scheduler
from tests.support.sql import connect
from tests.support.waiting import wait_until


@pytest.fixture
def gate():
    """Work waits on this until the test, or its end, lets it go."""
    event = threading.Event()
    yield event
    event.set()


def pass_time(engine, clock, duration):
    """Move the clock on, and wait for the engine's loops to have seen it."""
    clock.advance(duration)
    wait_until(lambda: engine.health().last_tick_at == clock.now())
    wait_until(lambda: clock.now() in [each.seen_at for each in engine.health().workers])


def has_problem(engine, text, **options):
    return any(text in problem for problem in engine.health(**options).problems)


@pytest.mark.parametrize(
    ("owner", "method", "name"),
    [(Scheduler, "fire_due", "scheduler"), (Dispatcher, "round", "dispatcher")],
)
def test_a_loop_that_dies_is_logged_and_restarted(
    engine, clock, monkeypatch, caplog, owner, method, name
):
    original, faults, ticks = getattr(owner, method), [SystemExit(1)], []

    def dying(*arguments, **options):
        if faults:
            raise faults.pop()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, dying)
    engine.scheduled(Every("10s"), name="job")(ticks.append)
    engine.start()
    clock.advance("10s")
    wait_until(lambda: ticks and engine.health().healthy)
    assert f"the {name} died: SystemExit: 1; restarting it" in caplog.text


def test_work_waits_while_no_thread_can_start_and_runs_afterwards(engine, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    async def awaiting(signal):
        pass

    engine.on("go", name="plain")(lambda signal: None)
    engine.on("go", name="async")(awaiting)
    engine.start()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        engine.emit("go")
        wait_until(lambda: has_problem(engine, '"plain" has deliveries that cannot start'))
        wait_until(lambda: has_problem(engine, "async receptors cannot start"))
    wait_until(lambda: len(engine.deliveries.list("succeeded")) == 2)
    assert [each.attempts for each in engine.deliveries.list()] == [1, 1]
    assert engine.health().healthy


def test_busy_receptors_leave_a_thread_for_one_that_has_none(engine, monkeypatch, gate):
    monkeypatch.setattr(thread_executor, "SHARED_THREADS", 3)
    busy, ran = [], threading.Event()
    engine.on("slow", name="slow")(lambda signal: busy.append(signal) or gate.wait(60))
    engine.on("quick", name="quick")(lambda signal: ran.set())
    for _ in range(8):
        engine.emit("slow")
    engine.start()
    wait_until(lambda: len(busy) == 3)
    engine.emit("quick")
    assert ran.wait(20)
    assert len(busy) == 3
    gate.set()
    wait_until(lambda: len(engine.deliveries.list("succeeded")) == 9)


def test_a_function_with_no_timeout_that_hangs_for_a_day_is_named(make_engine, clock, gate):
    engine, observer, started = make_engine(), make_engine(), threading.Event()
    engine.on("go", name="export")(lambda signal: started.set() or gate.wait(60))
    engine.emit("go")
    engine.start()
    assert started.wait(20)
    pass_time(engine, clock, "23h")
    wait_until(lambda: engine.health().healthy)
    pass_time(engine, clock, "1h")
    for each in (engine, observer):
        wait_until(lambda: has_problem(each, '"export" has been running for 1d'))  # noqa: B023
    gate.set()
    wait_until(lambda: engine.health().healthy)


def test_long_work_that_reports_progress_or_has_a_timeout_is_healthy(engine, clock, gate):
    attempts = []

    def work(signal):
        attempts.append(current_attempt())
        gate.wait(60)

    engine.on("go", name="bounded", timeout="7d")(work)
    engine.on("go", name="reporting")(work)
    engine.emit("go")
    engine.start()
    wait_until(lambda: len(attempts) == 2)
    for done in range(3):
        next(each for each in attempts if each.receptor == "reporting").progress(done)
        pass_time(engine, clock, "20h")
    wait_until(lambda: engine.health().healthy)
    gate.set()


def test_hung_work_that_keeps_others_waiting_is_named_after_an_hour(engine, clock, gate):
    started = threading.Event()
    engine.on("go", name="export", concurrency=1)(lambda signal: started.set() or gate.wait(60))
    engine.emit("go")
    engine.emit("go")
    engine.start()
    assert started.wait(20)
    pass_time(engine, clock, "1h")
    wait_until(lambda: has_problem(engine, '"export" has deliveries waiting behind work'))
    gate.set()


def test_a_blocked_event_loop_is_named(engine, clock, gate):
    started = threading.Event()

    @engine.on("go")
    async def careless(signal):
        started.set()
        gate.wait(60)

    engine.emit("go")
    engine.start()
    assert started.wait(20)
    engine.health()
    pass_time(engine, clock, "31s")
    assert has_problem(engine, "the event loop of async receptors has been blocked")
    gate.set()
    wait_until(lambda: engine.health().healthy)


def test_a_transaction_that_keeps_a_receptor_locked_is_named(make_engine, postgres_url, clock):
    engine = make_engine(database=postgres_url)
    engine.on("go", name="mail")(lambda signal: None)
    engine.start()
    with connect(postgres_url) as connection:
        connection.execute("SELECT 1 FROM rhythms_receptors FOR NO KEY UPDATE")
        engine.emit("go")

        def is_named():
            pass_time(engine, clock, "5s")
            return has_problem(engine, 'another transaction has kept the deliveries of "mail"')

        wait_until(is_named)
    wait_until(lambda: engine.deliveries.list("succeeded") and engine.health().healthy)
