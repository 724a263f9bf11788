"""For each key, at most one call has begun and one waits behind it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rhythms import Limit, Snooze
from rhythms.store.pool import DEFAULT_SIZE
from tests.support.sql import connect, execute
from tests.support.waiting import wait_until

on_postgres = pytest.mark.parametrize("any_database", ["postgres"], indirect=True)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def sync(engine, ran):
    return engine.task(name="sync")(lambda value: ran.append(value))


def test_a_call_that_has_not_begun_is_joined(engine, sync, ran):
    first = sync.using(key="a").enqueue(1)
    assert sync.using(key="a").enqueue(2) == first
    assert sync.using(key="b").enqueue(3) != first
    assert engine.task(name="other")(lambda: None).using(key="a").enqueue() != first
    engine.run_until_idle()
    assert sync.using(key="a").enqueue(4) != first
    engine.run_until_idle()
    assert sorted(ran) == [1, 3, 4]


def test_a_cancelled_call_is_not_joined(engine, sync, ran):
    sync.using(key="a").enqueue(1).cancel()
    sync.using(key="a").enqueue(2)
    engine.run_until_idle()
    assert ran == [2]


def test_threads_that_race_make_one_call(make_engine):
    engines = [make_engine() for _ in range(4)]
    tasks = [each.task(name="sync")(lambda: None).using(key="a") for each in engines]
    engines[0].migrate()
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda task: task.enqueue().id, tasks * 10))) == 1


@pytest.mark.parametrize("pause", [Snooze("1h"), ValueError()], ids=["asleep", "in backoff"])
def test_one_call_waits_behind_one_that_has_begun(engine, clock, ran, pause):
    @engine.task(retries=1, backoff="1h")
    def sync(value: int):
        ran.append(value)
        if len(ran) == 1:
            raise pause

    first = sync.using(key="a").enqueue(1)
    engine.run_until_idle()
    second = sync.using(key="a").enqueue(2)
    engine.run_until_idle()
    assert first != second == sync.using(key="a").enqueue(3)
    assert ran == [1]
    engine.run_until(clock.now() + timedelta(hours=2))
    assert ran == [1, 1, 2]


def test_a_debounce_takes_the_last_arguments_and_waits_again(engine, clock, sync, ran):
    for value in range(3):
        sync.using(key="a", debounce="30s").enqueue(value)
        engine.run_until(clock.now() + timedelta(seconds=29))
    assert ran == []
    engine.run_until(clock.now() + timedelta(seconds=1))
    assert ran == [2]


def test_a_debounce_lasts_at_most_ten_times_its_length(engine, clock, sync, ran):
    for value in range(16):
        sync.using(key="a", debounce="30s").enqueue(value)
        engine.run_until(clock.now() + timedelta(seconds=20))
    assert ran == [14]


def test_a_debounced_call_is_limited_by_its_last_arguments(engine, clock, ran):
    task = engine.task(name="t", concurrency=Limit(1, per="tenant"))(
        lambda tenant: ran.append(tenant)
    )
    task.using(key="a").enqueue(1)
    task.using(key="a", debounce="1s").enqueue(2)
    engine.run_until(clock.now() + timedelta(seconds=1))
    assert ran == [2]


@on_postgres
def test_a_joined_call_waits_for_the_transaction_and_delays_no_other(engine, database, sync, ran):
    for key in range(20):
        sync.using(key=str(key)).enqueue("joined")
    with connect(database) as connection:
        for key in range(20):
            sync.using(key=str(key), connection=connection).enqueue("ignored")
        sync.enqueue("other")
        engine.run_until_idle()
        assert ran == ["other"]
        connection.commit()
    engine.run_until_idle()
    assert ran == ["other", *["joined"] * 20]


def test_pruning_leaves_no_key(engine, clock, sync):
    sync.using(key="a").enqueue(1).cancel()
    assert '"call_key"' in "".join(engine.export())
    engine.run_until(clock.now() + timedelta(seconds=1))
    for _ in range(7):
        clock.advance("5d")
        engine.run_until_idle()
    assert '"call_key"' not in "".join(engine.export())


@on_postgres
def test_those_who_wait_for_a_key_leave_a_connection_for_its_holder(engine, database, sync):
    keyed, waiting = sync.using(key="a"), "SELECT 1 FROM pg_locks WHERE NOT granted"
    first = keyed.enqueue(1)
    with ThreadPoolExecutor(DEFAULT_SIZE + 1) as threads, connect(database) as connection:
        keyed.using(connection=connection).enqueue(2)
        others = [threads.submit(keyed.enqueue, 3) for _ in range(DEFAULT_SIZE)]
        wait_until(lambda: len(execute(database, waiting)) >= DEFAULT_SIZE)
        assert threads.submit(first.status).result(10).state == "waiting"
        assert not any(each.done() for each in others)
    assert {each.result() for each in others} == {first}


def test_a_call_is_joined_under_either_name_of_a_renamed_task(make_engine, clock, ran):
    old = make_engine().task(name="old")(lambda value: None)
    first = old.using(key="a").enqueue(1)
    engine = make_engine()
    new = engine.task(name="new", renamed_from="old")(lambda value: ran.append(value))
    engine.apply()
    assert new.using(key="a", debounce="1s").enqueue(2) == first
    assert new.using(key="b").enqueue(3) == old.using(key="b").enqueue(4)
    engine.run_until(clock.now() + timedelta(seconds=1))
    assert ran == [3, 2]
