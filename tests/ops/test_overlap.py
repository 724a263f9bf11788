import threading
from collections import Counter
from datetime import timedelta

import pytest

from rhythms import Every, Rhythm, Snooze
from tests.conftest import START
from tests.support.waiting import wait_until


class Gate:
    """A receptor that waits to be let through, and notes how many calls overlap."""

    def __init__(self):
        self.open = threading.Event()
        self.started = []
        self.inside = self.most = 0
        self.lock = threading.Lock()

    def __call__(self, signal):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
            self.started.append(signal)
        assert self.open.wait(60)
        with self.lock:
            self.inside -= 1

    @property
    def minutes(self):
        return [(s.intended_at - START).seconds // 60 for s in self.started]


def states(engine, **filters):
    return [d.state for d in reversed(engine.deliveries.list(limit=10_000, **filters))]


@pytest.mark.parametrize(
    ("overlap", "while_blocked", "minutes"),
    [
        (None, ["running", "superseded", "superseded", "queued"], [1, 4]),
        ("queue", ["running", "queued", "queued", "queued"], [1, 2, 3, 4]),
        ("skip", ["running", "skipped", "skipped", "skipped"], [1]),
        ("allow", ["running"] * 4, [1, 2, 3, 4]),
    ],
)
def test_ticks_that_come_while_one_runs(make_engine, clock, overlap, while_blocked, minutes):
    gate, replicas = Gate(), [make_engine(), make_engine()]
    for engine in replicas:
        engine.scheduled(Every("1m"), name="job", overlap=overlap)(gate)
    replicas[0].start()
    replicas[1].start()
    for minute in range(1, 5):
        # In short steps, so that both replicas keep their leases.
        for _ in range(6):
            clock.advance("10s")
            wait_until(lambda: [w.seen_at for w in engine.health().workers] == [clock.now()] * 2)
        wait_until(lambda n=minute: len(states(engine)) == n and "waiting" not in states(engine))
        wait_until(lambda: len(gate.started) == states(engine).count("running"))
    assert states(engine) == while_blocked
    gate.open.set()
    wait_until(lambda: states(engine).count("succeeded") == len(minutes))
    assert gate.minutes == minutes
    assert gate.most == (4 if overlap == "allow" else 1)


def test_a_worker_that_was_down_for_hours_runs_once(make_engine, clock):
    ran = []
    worker, firer = make_engine(), make_engine()
    worker.scheduled(Every("1m"), name="job")(ran.append)
    worker.apply()
    firer.run_until(START + timedelta(hours=2))
    assert firer.health().unattended == ("job",)
    assert not firer.health().healthy
    worker.run_until_idle()
    assert [s.intended_at for s in ran] == [clock.now()]
    assert Counter(states(worker)) == {"superseded": 119, "succeeded": 1}


def test_a_run_now_is_never_dropped(engine, clock):
    ran = []
    engine.scheduled(Every("1m"), name="job", overlap="skip")(ran.append)
    engine.apply()
    ids = [engine.rhythms.run_now("job") for _ in range(3)]
    engine.run_until_idle()
    assert [s.id for s in ran] == ids


def test_a_delivery_in_backoff_keeps_its_turn(engine, clock):
    ran = []

    @engine.scheduled(Every("1m"), retries=1, backoff="130s")
    def job(signal):
        ran.append((signal.intended_at - START).seconds // 60)
        if ran == [1]:
            raise RuntimeError

    engine.run_until(START + timedelta(minutes=4))
    assert ran == [1, 1, 3, 4]


def test_a_sleeping_delivery_gives_up_its_turn(engine, clock):
    ran = []

    @engine.scheduled(Every("1m"))
    def job(signal):
        ran.append((signal.intended_at - START).seconds // 60)
        if ran == [1]:
            raise Snooze("150s")

    engine.run_until(START + timedelta(minutes=4))
    assert ran == [1, 2, 3, 1, 4]


def test_a_long_queue_does_not_hide_other_rhythms(engine, clock):
    gate = Gate()
    engine.on("work", name="job")(gate)
    engine.rhythms.put(Rhythm("many", Every("1s"), signal="work", catchup="all", catchup_limit=200))
    engine.rhythms.put(Rhythm("one", Every("1h"), signal="work"))
    clock.advance("200s")
    with engine:
        wait_until(lambda: gate.started)
        engine.rhythms.run_now("one")
        wait_until(lambda: len(gate.started) == 2)
        assert [s.rhythm for s in gate.started] == ["many", "one"]
        gate.open.set()
        wait_until(lambda: len(gate.started) == 201)
    ticks = [s.intended_at for s in gate.started if s.rhythm == "many"]
    assert ticks == sorted(ticks)


def test_concurrency_holds_across_replicas(make_engine):
    gate, replicas = Gate(), [make_engine() for _ in range(3)]
    for engine in replicas:
        engine.on("work", name="job", concurrency=2)(gate)
        engine.start()
    for engine in replicas * 10:
        engine.emit("work")
    wait_until(lambda: gate.inside == 2)
    gate.open.set()
    wait_until(lambda: states(engine) == ["succeeded"] * 30)
    assert (gate.most, len(gate.started)) == (2, 30)


def test_a_blocked_receptor_holds_up_neither_ticks_nor_the_others(engine, clock):
    gate, ticks = Gate(), []
    engine.on("work", name="blocked")(gate)
    engine.scheduled(Every("1m"), name="pulse")(ticks.append)
    for _ in range(50):
        engine.emit("work")
    with engine:
        wait_until(lambda: gate.inside == 8)
        for minute in (1, 2):
            clock.advance("1m")
            wait_until(lambda n=minute: len(ticks) == n)
        gate.open.set()
    assert [s.actual_at for s in ticks] == [s.intended_at for s in ticks]


def test_holding_ticks_back_for_an_hour_is_trouble(engine, trouble):
    @engine.scheduled(Every("10m"), retries=1, backoff="5h")
    def job(signal):
        raise RuntimeError

    engine.run_until(START + timedelta(minutes=79))
    assert trouble == []
    engine.run_until(START + timedelta(hours=3))
    assert [(s.name, s.payload["receptor"]) for s in trouble] == [("rhythms.overdue", "job")]
