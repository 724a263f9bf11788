"""Limits and rates hold across receptors and replicas, and the values of `per` take turns."""

import threading
from collections import Counter
from datetime import timedelta

import pytest

from rhythms import Deadline, Every, InvalidInput, Limit, Rate, Snooze, current_attempt
from rhythms.model.calls import Call, CallOptions, Child
from tests.support.waiting import wait_until


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


def seconds(clock, start):
    return (clock.now() - start).total_seconds()


def test_a_limit_for_each_tenant_holds_across_replicas(make_engine, gate):
    started, engines = [], [make_engine(), make_engine()]

    def export(tenant: int):
        started.append(tenant)
        gate.wait(60)

    task, _ = [each.task(concurrency=Limit(2, per="tenant"))(export) for each in engines]
    task.enqueue_many([(1,)] * 30 + [(2,)] * 30)
    for each in engines:
        each.start()
    task.enqueue(3)
    wait_until(lambda: 3 in started and len(started) >= 5)
    assert Counter(started) == {1: 2, 2: 2, 3: 1}
    assert engines[0].deliveries.count()["running"] == 5
    gate.set()
    wait_until(lambda: len(started) == 61)


def test_tenants_take_turns_and_each_keeps_its_order(engine):
    ran = []

    @engine.task(concurrency=[Limit(1), Limit(1, per="tenant")])
    def export(tenant: str, number: int):
        ran.append((tenant, number))

    export.enqueue_many([("big", n) for n in range(100)])
    export.enqueue_many([(f"small {t}", n) for t in range(30) for n in range(2)])
    engine.run_until_idle()
    # The sixty small calls have ended after two rounds, and the big tenant was not starved.
    tenants = [tenant for tenant, _ in ran]
    assert tenants[:63].count("big") == 3
    assert len(set(tenants[:32])) == 31
    assert [number for tenant, number in ran if tenant == "big"] == list(range(100))


def test_a_rate_is_never_passed_in_any_window_and_retries_count(engine, clock):
    start, times = clock.now(), []

    @engine.task(rate=Rate(3, "10s"), retries=1, backoff="1s")
    def call(fails: bool):
        times.append(seconds(clock, start))
        if fails and current_attempt().number == 1:
            raise ValueError

    call.enqueue(False)
    engine.run_until(start + timedelta(seconds=9))
    handles = call.enqueue_many([(True,), (False,), (False,), (False,), (False,)])
    engine.run_until(start + timedelta(minutes=5))
    assert times == [0, 9, 9, 10, 19, 19, 20]
    assert [each.status().attempts for each in handles] == [2, 1, 1, 1, 1]


def test_waiting_for_a_rate_is_healthy(engine, clock):
    task = engine.task(name="call", rate=Rate(1, "1h"))(lambda: None)
    task.enqueue_many([(), ()])
    engine.run_until(clock.now() + timedelta(minutes=30))
    assert engine.health().problems == ()


def test_a_shared_rate_goes_by_priority_and_then_by_age(engine, clock):
    ran, vendor = [], Rate(1, "1s", shared="vendor")
    first = engine.task(name="first", rate=vendor)(lambda n: ran.append(n))
    second = engine.task(name="second", rate=vendor)(lambda n: ran.append(n))
    engine.on("go", name="plain", rate=vendor)(lambda signal: ran.append(signal.payload["n"]))
    second.enqueue(1)
    first.enqueue(2)
    engine.emit("go", {"n": 3})
    second.enqueue(4)
    first.using(priority=1).enqueue(0)
    engine.run_until(clock.now() + timedelta(seconds=3))
    assert ran == [0, 1, 2, 3]


def test_many_users_at_their_own_rate_hide_no_other(engine, clock):
    ran = []
    task = engine.task(name="mail", rate=Rate(1, "1h", per="user"))(
        lambda user, n: ran.append((user, n))
    )
    task.enqueue_many([(user, n) for user in range(60) for n in range(20 if user < 40 else 2)])
    engine.run_until_idle()
    assert sorted(ran) == [(user, 0) for user in range(60)]
    clock.advance("10m")
    task.enqueue_many([(59, 2), (333, 0)])
    engine.run_until_idle()
    assert ran[60:] == [(333, 0)]
    engine.run_until(clock.now() + timedelta(hours=2))
    assert [n for user, n in ran if user == 59] == [0, 1, 2]


def test_a_payload_key_limits_ticks_and_signals_alike(engine, clock):
    ran = []
    engine.on("go", name="go", rate=Rate(1, "1h", per="host"))(lambda s: ran.append(s.payload))
    engine.deadlines.arm(Deadline("a", clock.now(), signal="go", payload={"host": 7}))
    engine.run_until(clock.now() + timedelta(seconds=1))
    engine.emit_many([("go", {"host": "7"}), ("go", {}), ("go", {}), ("go", {"host": "x" * 9000})])
    engine.run_until_idle()
    assert sorted(str(each.get("host"))[:4] for each in ran) == ["7", "None", "xxxx"]


def test_a_deploy_that_changes_per_applies_to_the_calls_that_wait(make_engine):
    old, new, ran = make_engine(), make_engine(), []
    task = old.task(name="t", rate=Rate(1, "1h", per="a"))(lambda a, b: None)
    task.enqueue_many([(1, 1), (1, 2), (2, 1), (2, 2), (3, 3)])
    new.task(name="t", rate=Rate(1, "1h", per="b"))(lambda a, b: ran.append(b))
    new.run_until_idle()
    assert sorted(ran) == [1, 2, 3]


def test_a_lock_is_passed_to_a_receptor_on_another_machine(make_engine):
    ran, engines = [], [make_engine(), make_engine()]
    for each in engines:
        here = each.task(name="here", lock="heavy", queue="a")(lambda n: ran.append(n))
        there = each.task(name="there", lock="heavy", queue="b")(lambda n: ran.append(n))
    engines[0].start(queues=["a"])
    engines[1].start(queues=["b"])
    start = engines[0].clock.now()
    for number in range(6):
        task = there if number in (2, 4) else here
        task.using(at=start + timedelta(seconds=1 + number / 10)).enqueue(number)
    engines[0].clock.advance("2s")
    wait_until(lambda: len(ran) == 6)
    assert ran == list(range(6))


def test_a_rate_that_was_used_while_the_clock_ran_ahead_is_free_again(engine, clock):
    ran, start = [], clock.now()
    task = engine.task(name="t", rate=Rate(1, "1m", per="user"))(lambda user: ran.append(user))
    engine.run_until_idle()
    clock.advance("3d")
    task.enqueue_many([(1,), (1,)])
    engine.run_until_idle()
    clock.set(start)
    engine.run_until_idle()
    assert ran == [1, 1]


def test_expired_permits_are_pruned(engine, clock):
    engine.task(name="t", rate=Rate(1, "1m"))(lambda: None).enqueue()
    engine.run_until_idle()
    assert '"permit"' in "".join(engine.export())
    clock.advance("2h")
    engine.run_until_idle()
    assert '"permit"' not in "".join(engine.export())


def test_two_different_limits_under_one_name_are_refused(engine):
    engine.task(name="a", rate=Rate(10, "1s", shared="vendor"))(lambda: None)
    with pytest.raises(InvalidInput, match='"b" has the rate "vendor" of 5 in 1s, but "a" has'):
        engine.task(name="b", rate=Rate(5, "1s", shared="vendor"))(lambda: None)
    with pytest.raises(InvalidInput, match="contradicts"):
        engine.task(name="c", lock="x", concurrency=Limit(2, shared="x"))(lambda: None)


def test_replace_starts_the_new_delivery_once_the_running_one_has_stopped(engine, clock):
    log = []

    @engine.scheduled(Every("1m"), overlap="replace")
    def build(signal):
        log.append("start")
        if len(log) == 1:
            log.append("stopped" if current_attempt().stopping.wait(60) else "never stopped")

    engine.start()
    clock.advance("1m")
    wait_until(lambda: log)
    clock.advance("1m")
    wait_until(lambda: engine.deliveries.list("succeeded"))
    assert log == ["start", "stopped", "start"]
    assert [each.state for each in engine.deliveries.list()] == ["succeeded", "cancelled"]


def test_replace_cancels_one_that_sleeps_and_keeps_only_the_newest(engine):
    @engine.task(overlap="replace")
    def deploy(version: int):
        raise Snooze("1h")

    first = deploy.enqueue(1)
    engine.run_until_idle()
    handles = [first, deploy.enqueue(2), deploy.enqueue(3)]
    engine.run_until_idle()
    assert [each.status().state for each in handles] == ["cancelled", "superseded", "sleeping"]


def test_machines_whose_work_is_due_at_one_instant_do_not_both_give_way(make_engine):
    ran, engines = [], {"a": make_engine(), "b": make_engine()}
    for hosted, each in engines.items():
        for queue in engines:
            each.on("go", name=queue, lock="heavy", queue=queue)(ran.append)
        each.start(queues=[hosted])
    engines["a"].emit("go")
    wait_until(lambda: len(ran) == 2)


def test_replace_lets_a_run_by_hand_that_is_due_with_a_tick_go_first(engine, clock):
    seen = []

    @engine.scheduled(Every("1m"), overlap="replace")
    def build(signal):
        seen.append((signal.cause, engine.deliveries.get(current_attempt().delivery_id).ended_at))

    engine.run_until_idle()
    engine.rhythms.run_now("build")
    clock.advance("1m")
    engine.run_until_idle()
    assert seen == [("run_now", None), ("tick", None)]


def test_a_child_that_is_due_as_its_parent_is_replaced_does_not_start(engine, clock):
    ran = []
    child = engine.task(name="child")(lambda: ran.append("child"))

    @engine.on("go", overlap="replace")
    def parent(signal):
        if signal.payload["first"]:
            current_attempt().start_children([Child("child", Call("child", "{}", later))])
            raise Snooze("1d")

    later = CallOptions(delay=60_000_000)
    engine.emit("go", {"first": True})
    engine.run_until_idle()
    clock.advance("1m")
    engine.emit("go", {"first": False})
    engine.run_until_idle()
    assert ran == []
    assert engine.deliveries.list(receptor=child.name)[0].state == "cancelled"


def test_what_a_rate_has_given_out_still_counts_after_a_rename(make_engine, clock):
    old, new, ran = make_engine(), make_engine(), []
    task = old.task(name="old", rate=Rate(1, "1h"))(lambda n: ran.append(n))
    _, second = task.enqueue_many([(1,), (2,)])
    old.run_until_idle()
    old.stop()
    new.task(name="new", renamed_from="old", rate=Rate(1, "1h"))(lambda n: ran.append(n))
    new.run_until(clock.now() + timedelta(minutes=59))
    assert ran == [1]
    assert second.status().waits_for == "the rate of 1 in 1h"
    new.run_until(clock.now() + timedelta(minutes=1))
    assert ran == [1, 2]
