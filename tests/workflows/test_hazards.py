"""The ways in which replay goes wrong elsewhere. Each is ruled out, or refused in clear words."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from rhythms import StepFailed
from rhythms.workflows.async_run import AsyncRun
from tests.conftest import START


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture(params=["plain", "async"])
def either(request):
    """Gives an `async def` as it is, or as a plain function that makes the same calls."""

    def as_plain(function):
        def order(run):
            try:
                function(AsyncRun(run)).send(None)
            except StopIteration as returned:
                return returned.value

        return order

    return as_plain if request.param == "plain" else lambda function: function


@pytest.mark.parametrize(
    "concurrently",
    [
        lambda calls: asyncio.gather(*calls),
        lambda calls: asyncio.create_task(calls[0]),
        lambda calls: asyncio.wait_for(calls[0], 1),
        lambda calls: asyncio.sleep(0),
        lambda calls: asyncio.sleep(1),
    ],
)
def test_an_await_that_a_replay_could_not_repeat_is_refused(shop, concurrently):
    async def order(run):
        await concurrently([run.step(shop.step("a")), run.step(shop.step("b"))])

    shop.start(order)
    assert (shop.status.state, shop.done) == ("failed", [])
    assert "use run.start and run.join" in shop.status.error


@pytest.mark.parametrize("ships", [True, False])
def test_a_forgotten_await_fails_the_run_before_its_next_step(shop, ships):
    async def order(run):
        run.using(name="cooling_off").sleep("3d")
        if ships:
            await run.step(shop.step("ship"))

    shop.start(order)
    assert (shop.status.state, shop.done) == ("failed", [])
    assert 'write "await run.sleep(...)"' in shop.status.error


def test_calls_may_be_made_first_and_then_awaited_in_their_order(shop):
    async def order(run):
        for call in [run.step(shop.step("a")), run.sleep("1h"), run.step(shop.step("b"))]:
            await call

    shop.start(order)
    shop.wait("1h")
    assert (shop.status.state, shop.done) == ("succeeded", ["a", "b"])


def test_a_suspension_passes_except_exception(shop, either):
    async def order(run):
        try:
            await run.sleep("1d")
        except Exception:
            await run.step(shop.step("undo"))

    shop.start(either(order))
    shop.wait("1d")
    assert (shop.status.state, shop.done) == ("succeeded", [])


@pytest.mark.parametrize("then", ["returns", "steps", "raises", "loops"])
def test_code_that_swallows_a_suspension_fails_aloud(shop, either, then):
    async def order(run):
        while True:
            try:
                await run.wait_for("paid")
            except BaseException:
                if then == "loops":
                    continue
            if then == "raises":
                raise ValueError
            return await run.step(shop.step("ship")) if then == "steps" else None

    shop.start(either(order))
    assert (shop.status.state, shop.done) == ("failed", [])
    assert 'write "except Exception"' in shop.status.error


def test_a_with_that_swallows_a_suspension_in_a_loop_does_not_keep_its_thread(shop):
    def order(run):
        while True:
            with suppress(BaseException):
                run.sleep("1d")

    shop.start(order)
    assert 'write "except Exception"' in shop.status.error


def test_a_finally_takes_its_step_once_and_after_the_wait(shop, either):
    async def order(run):
        try:
            await run.step(shop.step("lock"))
            await run.sleep("1d")
            await run.wait_for("paid", timeout="1d")
        finally:
            await run.step(shop.step("unlock"))

    shop.start(either(order))
    shop.wait("36h")
    assert (shop.status.state, shop.done) == ("sleeping", ["lock"])
    shop.wait("1d")
    assert (shop.status.state, shop.done) == ("succeeded", ["lock", "unlock"])


def test_a_context_manager_takes_its_steps_once_around_a_backoff(shop):
    @contextmanager
    def locked(run):
        run.step(shop.step("lock"))
        try:
            yield
        finally:
            run.step(shop.step("unlock"))

    def order(run):
        with locked(run):
            run.using(retries=1).step(shop.step("work"))

    shop.failing = {"work": 1}
    shop.start(order)
    shop.wait("1h")
    assert (shop.status.state, shop.done) == ("succeeded", ["lock", "work", "work", "unlock"])


def test_a_step_that_calls_its_run_fails_with_no_retry(shop):
    def order(run):
        def outer():
            shop.done.append("outer")
            run.step(shop.step("inner"))

        run.step(outer)

    shop.start(order, retries=3)
    assert (shop.status.state, shop.done) == ("failed", ["outer"])
    assert "not a step or another thread" in shop.status.error


def test_an_async_step_that_calls_its_run_fails_with_no_retry(shop):
    async def order(run):
        async def outer():
            await run.sleep("1h")

        await run.step(outer)

    shop.start(order, retries=3)
    assert (shop.status.state, list(shop.steps)) == ("failed", ["outer"])
    assert "not a step or another thread" in shop.status.error


def test_another_thread_may_not_call_the_run(shop):
    def order(run):
        with ThreadPoolExecutor() as pool:
            pool.submit(run.step, shop.step("a")).result()

    shop.start(order)
    assert (shop.status.state, shop.done) == ("failed", [])
    assert "not a step or another thread" in shop.status.error


def test_a_result_is_the_same_on_every_pass_whoever_changes_it(shop, either):
    kept, seen = [1], []

    def fetch() -> list[int]:
        return kept

    async def order(run):
        items = await run.step(fetch)
        kept.append(2)
        paid = await run.wait_for("paid")
        seen.append((list(items), dict(paid.payload), await run.now()))
        items.append(3)
        await run.sleep("1h")

    shop.start(either(order))
    shop.engine.emit("paid", {"by": "card"})
    shop.wait("1h")
    assert seen == [([1], {"by": "card"}, START)] * 2


@pytest.mark.parametrize("fails", [False, True])
def test_a_step_that_changes_its_arguments_changes_only_its_own_copies(shop, either, fails):
    seen = []

    def fill(items, *, totals):
        items.append("gift")
        totals["net"].append(2)
        shop.done.append((items, totals))
        if fails:
            raise ValueError

    async def order(run):
        items, totals = ["book"], {"net": [1]}
        with suppress(StepFailed):
            await run.step(fill, items, totals=totals)
        seen.append((items, totals))
        await run.sleep("1h")

    shop.start(either(order))
    shop.wait("1h")
    assert shop.done == [(["book", "gift"], {"net": [1, 2]})]
    assert seen == [(["book"], {"net": [1]})] * 2


def test_a_restart_takes_the_steps_of_the_blocks_that_it_leaves(shop, either):
    async def order(run):
        await run.step(shop.step("lock"))
        try:
            if await run.wait_for("again", timeout="1h"):
                await run.restart()
        finally:
            await run.sleep("1m")
            await run.step(shop.step("unlock"))

    shop.start(either(order))
    shop.engine.emit("again")
    shop.wait("2h")
    assert (shop.status.state, shop.done) == ("succeeded", ["lock", "unlock"] * 2)


@pytest.mark.parametrize("then", ["returns", "steps", "loops"])
def test_code_that_swallows_a_restart_fails_aloud(shop, either, then):
    async def order(run):
        while True:
            with suppress(BaseException):
                await run.restart()
            if then != "loops":
                return await run.step(shop.step("ship")) if then == "steps" else None

    shop.start(either(order))
    assert (shop.status.state, shop.done) == ("failed", [])
    assert "by which run.restart leaves it" in shop.status.error


@pytest.mark.parametrize("ended_by", ["cancel", "hold"])
def test_a_wait_that_a_retry_begins_again_still_times_out(shop, ended_by):
    def order(run):
        run.step(shop.step("ask"))
        return run.wait_for("paid", timeout="1h") is None

    shop.start(order)
    if ended_by == "cancel":
        shop.workflow.handle(shop.id).cancel()
    else:
        shop.deploy(shop.script("other"))
        shop.wait("1h")
    shop.engine.deliveries.retry(shop.status.id, from_step="ask")
    shop.deploy(order)
    assert shop.steps["wait_for:paid"].state == "sleeping"
    shop.wait("1h")
    assert (shop.result, shop.done) == (True, ["ask", "ask"])


def test_a_run_that_is_told_to_go_on_past_a_wait_no_longer_waits(shop):
    def order(run):
        run.wait_for("paid")
        run.step(shop.step("ship"))
        run.sleep("1d")

    shop.start(order)
    shop.workflow.handle(shop.id).cancel()
    shop.retry(from_step="ship")
    assert (shop.done, shop.status.waits_for) == (["ship"], None)


def test_a_retry_keeps_a_signal_that_was_taken_after_the_failure(shop, either):
    async def order(run):
        try:
            await run.step(shop.step("ship"))
        finally:
            await run.wait_for("returned")
            await run.step(shop.step("close"))

    shop.failing = {"ship": 1}
    shop.start(either(order))
    shop.engine.emit("returned")
    shop.wait("1h")
    shop.retry(resume=True)
    assert (shop.status.state, shop.done) == ("succeeded", ["ship", "close", "ship"])


def test_the_log_tells_a_wait_with_a_timeout_from_a_sleep(shop, caplog):
    def order(run):
        run.wait_for("paid", timeout="1h")
        run.sleep("2h")

    with caplog.at_level("INFO", "rhythms"):
        shop.start(order)
        shop.wait("1h")
    lines = [each.partition(" (")[0] for each in caplog.messages if each.startswith("order ")]
    assert lines == ["order waits for a signal, for at most 1h", "order sleeps for 2h"]


def test_a_caught_failure_is_the_same_on_a_replay(shop, either):
    seen = []

    async def order(run):
        try:
            await run.step(shop.step("a"))
        except StepFailed as failure:
            seen.append((failure.step, failure.error, failure.traceback, failure.__cause__))
        await run.sleep("1h")

    shop.failing = {"a": 1}
    shop.start(either(order))
    shop.wait("1h")
    assert (shop.status.state, shop.done, len(seen)) == ("succeeded", ["a"], 2)
    assert seen[0] == seen[1]
    assert seen[0][:2] == ("a", "RuntimeError: a broke")


@pytest.mark.parametrize(("paid_after", "result"), [("59m", [1, 0]), ("61m", [0, 1])])
def test_a_signal_and_a_timeout_go_by_their_times_and_not_by_who_is_seen_first(
    shop, clock, either, paid_after, result
):
    async def order(run):
        return [int(bool(await run.wait_for("paid", timeout="1h"))) for _ in range(2)]

    shop.start(either(order))
    clock.advance(paid_after)
    shop.engine.emit("paid")
    clock.advance("1h")
    shop.wait("2h")
    assert shop.result == result


def test_a_signal_that_came_before_the_wait_is_not_lost(shop, either):
    async def order(run):
        await run.sleep("1d")
        return (await run.wait_for("paid")).name

    shop.start(either(order))
    shop.engine.emit("paid")
    shop.wait("1d")
    assert shop.result == "paid"


@pytest.mark.parametrize("wait", ["sleep", "wait_for"])
def test_no_step_follows_a_cancel_that_comes_as_the_run_wakes(shop, either, wait):
    woken = threading.Event()

    async def order(run):
        if woken.is_set():
            with ThreadPoolExecutor() as operator:
                operator.submit(shop.workflow.handle(run.id).cancel).result()
        await (run.sleep("1h") if wait == "sleep" else run.wait_for("paid", timeout="1h"))
        await run.step(shop.step("ship"))

    shop.start(either(order))
    woken.set()
    shop.wait("2h")
    assert (shop.status.state, shop.done) == ("cancelled", [])


def test_cancelling_a_run_cancels_its_children_and_theirs(engine):
    @engine.workflow
    def branch(run, depth: int):
        run.join([run.start(branch, depth - 1)]) if depth else run.sleep("1d")

    handle = branch.enqueue(2)
    engine.run_until_idle()
    handle.cancel()
    engine.run_until_idle()
    assert [each.state for each in engine.deliveries.list(receptor="branch")] == ["cancelled"] * 3


def test_a_run_that_sleeps_for_a_year_keeps_its_steps_signal_and_child(engine, clock, either):
    done = []

    @engine.task
    def export() -> int:
        done.append("export")
        return 7

    async def order(run):
        await run.step(done.append, "reserve")
        child = await run.start(export)
        paid = await run.wait_for("paid")
        await run.sleep("365d")
        return [paid.payload["by"], *await run.join([child])]

    handle = engine.workflow(name="order")(either(order)).enqueue()
    noise = engine.emit("noise")
    engine.emit("paid", {"by": "card"})
    # A longer jump of the clock would pause the pruner.
    for _ in range(10):
        engine.run_until_idle()
        clock.advance("6d")
    clock.advance("305d")
    assert noise not in [each.id for each in engine.signals.list()]
    engine.run_until_idle()
    assert (handle.result(0), done) == (["card", 7], ["reserve", "export"])
