"""What a receptor sees of its attempt, and what becomes of the exceptions that it raises."""

import asyncio
import functools
import logging
import threading
from contextvars import ContextVar
from datetime import timedelta

import pytest

from rhythms import Conflict, GiveUp, InvalidInput, Receptors, Retry, Snooze, current_attempt
from tests.conftest import START
from tests.support.waiting import wait_until


def plainly_decorated(function):
    @functools.wraps(function)
    def wrapper(signal):
        return function(signal)

    return wrapper


def as_async(function):
    async def handler(signal):
        return function(signal)

    return handler


@pytest.fixture(params=["plain", "async", "decorated async"])
def kind(request):
    """Makes a plain function into each kind of receptor."""
    return {
        "plain": lambda function: function,
        "async": as_async,
        "decorated async": lambda function: plainly_decorated(as_async(function)),
    }[request.param]


def test_an_attempt_knows_its_number_its_receptor_and_its_delivery(engine, kind):
    seen = []

    def work(signal):
        attempt = current_attempt()
        seen.append((attempt.number, attempt.receptor, attempt.delivery_id, attempt.connection))
        assert attempt.signal == signal
        assert not attempt.stopping.is_set()
        if len(seen) < 3:
            raise ValueError if len(seen) == 1 else Snooze("1m")

    engine.on("go", name="work", retries=1)(kind(work))
    engine.emit("go")
    engine.run_until(START + timedelta(hours=1))
    (delivery,) = engine.deliveries.list("succeeded")
    assert seen == [(number, "work", delivery.id, None) for number in (1, 2, 2)]
    with pytest.raises(Conflict, match="outside a receptor"):
        current_attempt()


def test_no_context_variable_passes_from_one_attempt_to_the_next(engine, kind):
    tenant, seen = ContextVar("tenant", default=None), []

    def work(signal):
        seen.append(tenant.get())
        tenant.set(signal.id)

    engine.on("go", name="work", concurrency=1)(kind(work))
    tenant.set("the caller's")
    for _ in range(3):
        engine.emit("go")
    engine.run_until_idle()
    assert seen == [None] * 3


def test_middleware_runs_outermost_first_and_sees_the_exception(engine, kind):
    tenant, steps, group = ContextVar("tenant"), [], Receptors()

    @engine.around
    def outer(attempt):
        tenant.set(attempt.signal.payload["tenant"])
        try:
            yield
        except ValueError as error:
            steps.append(f"outer saw {error}")
            raise

    engine.include(group)

    @group.around
    def inner(attempt):
        steps.append(f"inner for {tenant.get()}")
        yield

    def work(signal):
        raise ValueError(tenant.get())

    engine.on("go", name="work")(kind(work))
    engine.emit("go", {"tenant": "acme"})
    engine.run_until_idle()
    assert steps == ["inner for acme", "outer saw acme"]
    assert engine.deliveries.list()[0].error == "ValueError: acme"


def test_middleware_that_never_yields_is_refused_or_fails_the_attempt(engine):
    with pytest.raises(InvalidInput, match="yields once"):
        engine.around(lambda attempt: None)

    @engine.around
    def forgetful(attempt):
        yield from ()

    ran = []
    engine.on("go", name="work")(ran.append)
    engine.emit("go")
    engine.run_until_idle()
    assert (ran, engine.deliveries.list()[0].state) == ([], "failed")


def test_progress_must_be_a_number(engine):
    engine.on("go", name="work")(lambda signal: current_attempt().progress("3", of=10))
    engine.emit("go")
    engine.run_until_idle()
    assert "done must be a number from 0 up, not '3'" in engine.deliveries.list()[0].error


def test_an_exit_in_a_task_of_one_async_receptor_fails_only_that_one(engine):
    leaving = asyncio.Event()

    async def leave():
        leaving.set()
        raise SystemExit(3)

    @engine.on("go")
    async def quitter(signal):
        await asyncio.create_task(leave())

    @engine.on("go")
    async def neighbour(signal):
        await leaving.wait()
        await asyncio.sleep(0)

    for _ in range(2):
        engine.emit("go")
        engine.run_until_idle()
    assert {(each.receptor, each.state, each.error) for each in engine.deliveries.list()} == {
        ("quitter", "failed", "SystemExit: 3"),
        ("neighbour", "succeeded", None),
    }


def test_an_exception_that_cannot_be_printed_fails_under_its_name(engine, kind):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def work(signal):
        raise Unprintable

    engine.on("go", name="work")(kind(work))
    engine.emit("go")
    engine.run_until_idle()
    assert [(each.state, each.error) for each in engine.deliveries.list()] == [
        ("failed", "Unprintable")
    ]


def test_a_decorated_async_def_is_cancelled_at_its_timeout(engine, clock):
    tidied = []

    @engine.on("go", timeout="1m")
    @plainly_decorated
    async def work(signal):
        clock.advance("61s")
        try:
            await asyncio.Event().wait()
        finally:
            tidied.append(current_attempt().stopping.is_set())

    engine.emit("go")
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list("failed")
    assert (tidied, delivery.error) == ([True], "TimeoutError: it ran past its timeout of 1m")


def test_a_failure_keeps_its_traceback_and_is_logged_once_with_its_exception(
    engine, caplog, monkeypatch
):
    monkeypatch.setenv("VENDOR_TOKEN", "tok-4f9a1c77")

    @engine.on("go", retries=2)
    def charge(signal):
        raise KeyError("tok-" + "4f9a1c77")

    engine.emit("go")
    engine.run_until(START + timedelta(hours=1))
    (record,) = [each for each in caplog.records if each.levelno >= logging.ERROR]
    assert type(record.exc_info[1]) is KeyError
    assert record.exc_info[2] is not None
    assert caplog.text.count("in charge") == 3
    assert "tok-4f9a1c77" not in caplog.text
    journal = engine.deliveries.journal(engine.deliveries.list()[0].id)
    tracebacks = [event.detail["traceback"] for event in journal]
    assert len(tracebacks) == 3
    assert all("in charge" in text and text.endswith("'[redacted]'") for text in tracebacks)


@pytest.mark.parametrize("canceller", ["this process", "another process"])
def test_work_that_is_cancelled_after_its_claim_does_not_start(
    make_engine, clock, monkeypatch, canceller
):
    from rhythms.engine.worker import ReceptorWorker

    engine, ran = make_engine(), []
    other = engine if canceller == "this process" else make_engine()
    started, finish = threading.Event(), threading.Event()
    # Quick work is claimed ahead, beyond the threads that can start it.
    monkeypatch.setattr(ReceptorWorker, "room", lambda worker: 2 - len(worker.attempts()))
    monkeypatch.setattr("rhythms.engine.executors.thread.ThreadExecutor.default_width", 1)

    @engine.on("go")
    def work(signal):
        ran.append(signal.payload["n"])
        started.set()
        assert finish.wait(60)
        if other is not engine:
            clock.advance("100ms")

    for n in (1, 2):
        engine.emit("go", {"n": n})
    engine.start()
    assert started.wait(20)
    second = other.deliveries.list()[0]
    assert second.state == "running"
    other.deliveries.cancel(second.id)
    finish.set()
    wait_until(lambda: other.deliveries.get(second.id).ended_at)
    second = other.deliveries.get(second.id)
    assert (ran, second.state, second.attempts, second.started_at) == ([1], "cancelled", 0, None)


@pytest.mark.parametrize("kind", [lambda function: function, as_async], ids=["plain", "async"])
@pytest.mark.parametrize("base", [Retry, Snooze])
def test_a_retry_or_a_snooze_that_was_never_given_its_time_fails(engine, kind, base):
    class Busy(base):
        def __init__(self):
            self.vendor = "acme"

    def work(signal):
        raise Busy

    engine.on("go", name="work")(kind(work))
    engine.emit("go")
    with engine:
        (failed,) = wait_until(lambda: engine.deliveries.list("failed"))
    assert "Busy" in failed.error


def test_an_exception_that_is_its_own_cause_fails(engine):
    @engine.on("go")
    def work(signal):
        error = GiveUp("no such user")
        raise error from error

    engine.emit("go")
    with engine:
        (failed,) = wait_until(lambda: engine.deliveries.list("failed"))
    assert failed.error == "no such user"
