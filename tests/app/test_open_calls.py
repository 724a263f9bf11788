"""What a caller is told about a call that has not ended."""

import asyncio

import pytest

from rhythms import Conflict, Engine, NotFound, Snooze, current_attempt
from rhythms.integrations.testing import advance, isolated


def why(handle):
    with pytest.raises(TimeoutError) as raised:
        handle.result(timeout=0)
    return str(raised.value)


def test_a_timeout_says_that_no_engine_is_running(engine):
    handle = engine.task(name="one")(lambda: 1).enqueue()
    assert why(handle).endswith("it is waiting for an engine to start it, and no engine is running")


def test_a_timeout_names_the_queue_that_nobody_hosts(engine):
    engine.task(name="one")(lambda: 1)
    render = engine.task(name="render", queue="gpu")(lambda: 1)
    engine.start(queues=["default"])
    assert why(render.enqueue()).endswith('and no engine hosts its queue "gpu"')


def test_a_timeout_gives_the_error_that_is_being_retried(engine):
    handle = engine.task(name="divide", retries=1)(lambda: 1 / 0).enqueue()
    engine.run_until_idle()
    assert "it tries again at" in why(handle)
    assert why(handle).endswith("after ZeroDivisionError: division by zero")


def test_a_timeout_says_why_a_call_is_held(engine):
    @engine.task
    def mail(user: int) -> None: ...

    calls = engine._call_client
    handle = mail.handle(calls.store("mail", "{}", mail._options, None))
    engine.run_until_idle()
    assert why(handle).endswith("do not fit the function: user: this argument is missing")


def test_a_test_that_waits_without_letting_time_pass_fails_instead_of_hanging(clock):
    engine = Engine(":memory:")
    one = engine.task(name="one")(lambda: 1)
    outer = engine.task(name="outer")(lambda: one.enqueue().result())
    with isolated(engine, clock):
        handle = outer.enqueue()
        with pytest.raises(Conflict, match=r"would never end; .* rhythms_advance\(\)"):
            handle.result()
        with pytest.raises(Conflict, match="would never end"):
            asyncio.run(handle.aio.result())
        assert "rhythms_advance()" in why(handle)
        advance(engine)
        assert handle.result() == 1
        with engine:
            assert one.enqueue().result() == 1


def test_the_running_attempt_is_counted_and_waking_is_not_a_new_one(engine, clock):
    endings, seen = [ValueError("first"), Snooze("1m"), ValueError("second")], []

    @engine.task(retries=2)
    def work() -> None:
        seen.append((handle.status().attempts_begun, current_attempt().number))
        if endings:
            raise endings.pop(0)

    handle = work.enqueue()
    assert handle.status().attempts_begun == 0
    advance(engine, "1h")
    assert seen == [(1, 1), (2, 2), (2, 2), (3, 3)]
    assert handle.status().attempts_begun == 3


def test_a_handle_refuses_the_id_of_another_tasks_call(engine):
    export = engine.task(name="export")(lambda: 1)
    payout = engine.task(name="payout")(lambda: 2)
    call = payout.enqueue()
    wrong = export.handle(call.id)
    for use in (wrong.cancel, wrong.status, wrong.result, lambda: asyncio.run(wrong.aio.result())):
        with pytest.raises(NotFound, match='is of "payout", and not of "export"'):
            use()
    engine.run_until_idle()
    assert call.result() == 2


def test_a_handle_takes_a_call_from_before_its_task_was_renamed(engine, make_engine):
    call = engine.task(name="old")(lambda: 1).enqueue()
    engine.run_until_idle()
    renamed = make_engine()
    new = renamed.task(name="new", renamed_from="old")(lambda: 2)
    renamed.run_until_idle()
    assert new.handle(call.id).result() == 1
