import functools
import itertools
import subprocess
import sys
import threading
from decimal import Decimal

import pytest

from rhythms import RhythmsError
from tests.support.sql import execute


def decorated(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def ending(engine, function, **options):
    engine.on("job", name="job", **options)(function)
    engine.emit("job")
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list()
    return delivery


@pytest.mark.parametrize(
    ("value", "output"),
    [
        ({"rows": 3, "sum": Decimal("1.10")}, '{"rows": 3, "sum": "1.10"}'),
        (0, "0"),
        ("done", "done"),
        (object(), None),
        (itertools.count(), None),
    ],
)
def test_what_a_receptor_returns_is_kept_if_it_is_data(engine, value, output):
    delivery = ending(engine, lambda signal: value)
    assert (delivery.state, delivery.output) == ("succeeded", output)


def test_plain_results_do_not_load_pydantic():
    code = (
        "import sys; from rhythms.model import outcome, results; results.result_text({'a': [1]});"
        "sys.exit('pydantic_core' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def leave(signal):
    sys.exit(int(signal.name[-1]))


async def leave_later(signal):
    leave(signal)


@pytest.mark.parametrize("function", [leave, leave_later, decorated(leave_later)])
def test_an_exit_counts_by_its_status_and_stops_nothing_else(engine, function):
    engine.on("exit.*", name="main")(function)
    endings = []
    for status in (3, 0):
        signal_id = engine.emit(f"exit.{status}")
        engine.run_until_idle()
        endings += [(d.state, d.error) for d in engine.deliveries.list(signal_id=signal_id)]
    assert endings == [("failed", "SystemExit: 3"), ("succeeded", None)]


def test_a_transactional_receptor_that_exits_with_0_commits(engine, database):
    def book(signal, connection):
        connection.execute("CREATE TABLE ledger AS SELECT 7 AS cents")
        sys.exit(0)

    assert ending(engine, book, transactional=True).state == "succeeded"
    assert execute(database, "SELECT cents FROM ledger") == [(7,)]


def test_a_decorated_coroutine_cannot_pass_for_a_transactional_receptor(engine):
    @decorated
    async def book(signal, connection):
        connection.execute("SELECT 1")

    delivery = ending(engine, book, transactional=True, retries=3)
    assert delivery.state == "failed"
    assert "cannot be async def" in delivery.error


def test_a_decorated_generator_does_not_succeed_without_running(engine):
    @decorated
    def never(signal):
        yield

    assert "remove its yield" in ending(engine, never).error


def test_results_arrive_after_a_wait_for_which_no_thread_could_start(engine, clock, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    handle = engine.task(name="answer")(lambda: 42).using(delay="1m").enqueue()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RhythmsError, match="no thread can start"):
            handle.result("1s")
    engine.start()
    threading.Timer(0.1, clock.advance, ["1m"]).start()
    assert handle.result("20s") == 42
