"""The loops that must be punctual shorten Python's switch interval, and only while they work."""

import multiprocessing
import sys
import threading

import pytest

from rhythms import Every, Rhythm
from rhythms.engine.dispatcher import Dispatcher
from rhythms.engine.gil import SHORT_SWITCH_INTERVAL, short_switch_interval
from rhythms.engine.heartbeat import Heartbeat
from rhythms.engine.scheduler import Scheduler
from tests.support.waiting import wait_until

SHORT = pytest.approx(SHORT_SWITCH_INTERVAL)


@pytest.fixture
def database(sqlite_url):
    return sqlite_url


@pytest.fixture(autouse=True)
def usual():
    before = sys.getswitchinterval()
    sys.setswitchinterval(0.007)
    yield sys.getswitchinterval()
    sys.setswitchinterval(before)


@pytest.mark.parametrize(
    ("part", "method"),
    [(Scheduler, "fire_due"), (Heartbeat, "renew_if_due"), (Dispatcher, "round")],
)
def test_it_is_short_during_a_round_and_restored_after(engine, monkeypatch, usual, part, method):
    seen, work = [], getattr(part, method)

    def observed(*arguments, **options):
        seen.append(sys.getswitchinterval())
        return work(*arguments, **options)

    monkeypatch.setattr(part, method, observed)
    engine.rhythms.put(Rhythm("beat", Every("1s")))
    with engine:
        wait_until(lambda: len(seen) >= 3)
    assert seen == [SHORT] * len(seen)
    wait_until(lambda: sys.getswitchinterval() == usual)


def test_the_last_to_leave_restores_it(usual):
    with short_switch_interval():
        other = threading.Thread(target=short_switch_interval()(lambda: None))
        other.start()
        other.join()
        assert sys.getswitchinterval() == SHORT
    assert sys.getswitchinterval() == usual


def test_what_the_program_sets_meanwhile_is_kept():
    with short_switch_interval():
        sys.setswitchinterval(0.5)
    assert sys.getswitchinterval() == 0.5


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_a_round_has_the_usual_interval(usual):
    with short_switch_interval(), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(sys.getswitchinterval) == usual


def test_no_tick_is_missed_beside_16_threads_that_compute(make_engine):
    engine, begun, over = make_engine(clock=None), threading.Barrier(17), threading.Event()

    @engine.on("compute", concurrency=16)
    def compute(signal):
        begun.wait(20)
        while not over.is_set():
            sum(range(2_000))

    engine.emit_many([("compute", {})] * 16)
    engine.rhythms.put(Rhythm("beat", Every("1s")))
    engine.start()
    try:
        begun.wait(20)
        first = engine.clock.now()
        over.wait(5)
    finally:
        over.set()
    fires = [each for each in engine.rhythms.history("beat") if each.intended_at > first]
    assert len(fires) >= 4
    assert sum(each.missed_count for each in fires) == 0
