"""Calls that coroutines enqueue at the same time."""

import asyncio

import pytest

from rhythms import NotFound
from rhythms.model.calls import Call, CallOptions
from rhythms.store.writer import Writer


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture
def double(engine):
    @engine.task(name="double")
    def double(number: int) -> int:
        return 2 * number

    return double


def test_they_share_a_write_and_each_gets_its_own_handle(engine, double, monkeypatch):
    double.enqueue(0)
    writes, submit = [], Writer.submit
    monkeypatch.setattr(Writer, "submit", lambda *given: (writes.append(1), submit(*given))[1])

    async def enqueue_all():
        return await asyncio.gather(*map(double.aio.enqueue, range(150)))

    handles = asyncio.run(enqueue_all())
    assert len(writes) == 2
    engine.run_until_idle()
    assert [each.result() for each in handles] == list(range(0, 300, 2))


def test_a_call_that_is_refused_or_cancelled_leaves_the_others_alone(engine, double):
    async def enqueue_all():
        unknown = engine._context.batcher.enqueue(Call("unknown", "{}", CallOptions()))
        calls = [*map(asyncio.create_task, (double.aio.enqueue(1), unknown, double.aio.enqueue(3)))]
        await asyncio.sleep(0)
        calls[0].cancel()
        return await asyncio.gather(*calls, return_exceptions=True)

    cancelled, refused, handle = asyncio.run(enqueue_all())
    assert (type(cancelled), type(refused)) == (asyncio.CancelledError, NotFound)
    engine.run_until_idle()
    assert handle.result() == 6
