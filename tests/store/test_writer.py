"""Group commit, on both databases."""

import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from rhythms import DatabaseError, Every, Rhythm
from rhythms.model.errors import Outage
from rhythms.store import writer as writer_module
from tests.support.sql import connect, execute
from tests.support.waiting import wait_until


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture
def store(engine, database):
    engine.emit("ping")
    execute(database, "CREATE TABLE items (id BIGINT PRIMARY KEY)")
    return engine._context.store


@pytest.fixture
def threads():
    with ThreadPoolExecutor(12) as executor:
        yield executor


def insert(number):
    def work(tx):
        tx.db.run("INSERT INTO items VALUES (:id)", id=number)
        return number, tx

    return work


def stored(database):
    return [number for (number,) in execute(database, "SELECT id FROM items ORDER BY id")]


@contextmanager
def busy(store, threads):
    """Keeps a commit open, so that the writes of the block make up the next batch, in order."""
    began, proceed = threading.Event(), threading.Event()
    leader = threads.submit(store.writer.write, lambda tx: (began.set(), proceed.wait(20)))
    assert began.wait(20)
    waiting = store.writer._queues[os.getpid()]._waiting

    def submit(work, call=store.writer.write):
        before = len(waiting)
        future = threads.submit(call, work)
        wait_until(lambda: len(waiting) > before)
        return future

    try:
        yield submit
    finally:
        proceed.set()
    leader.result(20)


def test_writes_share_a_commit_and_none_returns_before_it(store, database, threads):
    seen = []
    with busy(store, threads) as submit:
        writes = [submit(insert(number)) for number in range(5)]
        last = submit(lambda tx: seen.append((stored(database), [w.done() for w in writes])))
    results = [each.result(20) for each in writes]
    assert stored(database) == [number for number, _ in results] == [0, 1, 2, 3, 4]
    assert len({id(tx) for _, tx in results}) == 1
    last.result(20)
    assert seen == [([], [False] * 5)]


def test_a_refused_write_fails_alone(store, database, threads):
    def half_done(tx):
        insert(9)(tx)
        raise ValueError("no")

    with busy(store, threads) as submit:
        writes = [submit(each) for each in (insert(1), insert(1), half_done, insert(2))]
    errors = [type(each.exception(20)) for each in writes]
    assert errors == [type(None), DatabaseError, ValueError, type(None)]
    assert stored(database) == [1, 2]


def test_a_commit_that_fails_is_acknowledged_to_nobody(store, database, threads):
    execute(
        database, "CREATE TABLE orders (item BIGINT REFERENCES items DEFERRABLE INITIALLY DEFERRED)"
    )
    if database.startswith("sqlite"):
        with store.read() as tx:
            tx.db.run("PRAGMA foreign_keys = ON")
    with busy(store, threads) as submit:
        writes = [submit(insert(1)), submit(lambda tx: tx.db.run("INSERT INTO orders VALUES (7)"))]
    assert [type(each.exception(20)) for each in writes] == [DatabaseError] * 2
    assert stored(database) == []


@pytest.mark.parametrize("any_database", ["postgres"], indirect=True)
def test_locked_rows_delay_only_their_own_writes(store, database, threads):
    with closing(connect(database)) as user:
        user.execute("INSERT INTO items SELECT generate_series(1, 7)")
        with busy(store, threads) as submit:
            # There are more of them than the pool has connections.
            blocked = [submit(insert(number)) for number in range(1, 8)]
            free = submit(insert(8))
        free.result(20)
        store.writer.write(insert(9))
        assert stored(database) == [8, 9]
        assert not any(each.done() for each in blocked)
    assert [each.result(20)[0] for each in blocked] == list(range(1, 8))
    assert stored(database) == list(range(1, 10))


@pytest.mark.parametrize("any_database", ["postgres"], indirect=True)
def test_an_emit_whose_key_a_user_holds_delays_no_other(engine, store, database, threads):
    with closing(connect(database)) as user:
        engine.emit("order", key="7", connection=user)
        with busy(store, threads) as submit:
            blocked = submit("7", lambda key: engine.emit("order", key=key))
            free = submit("8", lambda key: engine.emit("order", key=key))
        free.result(20)
        assert not blocked.done()
    blocked.result(20)
    assert len(engine.signals.list("order")) == 2


@pytest.mark.parametrize("any_database", ["postgres"], indirect=True)
def test_a_large_write_stays_out_of_the_shared_commit(engine, store, threads):
    many = [Rhythm(f"r{number}", Every("1h")) for number in range(101)]
    with busy(store, threads):
        threads.submit(engine.rhythms.put_many, many).result(10)
    assert engine.rhythms.get("r100").name == "r100"


def test_an_interrupt_at_any_step_of_the_leader_loses_and_strands_nothing(store, database, threads):
    def interrupted_at(step):
        """Writes, with a KeyboardInterrupt at that call or return of the writer's."""

        def call(work):
            left = step

            def trace(frame, event, _):
                nonlocal left
                if frame.f_code.co_filename != writer_module.__file__:
                    return None
                if event in ("call", "return") and began_waiting:
                    left -= 1
                    if left == 0:
                        raise KeyboardInterrupt
                if frame.f_code.co_name == "join":
                    began_waiting.append(True)
                return trace

            began_waiting = []
            sys.settrace(trace)
            try:
                store.writer.write(work)
            except KeyboardInterrupt:
                return True
            finally:
                sys.settrace(None)
            return False

        return call

    for step in range(1, 100):
        with busy(store, threads) as submit:
            leader = submit(lambda tx: None, interrupted_at(step))
            follower = submit(insert(step))
        error = follower.exception(20)
        assert isinstance(error, Outage) if error else step in stored(database)
        if not leader.result(20):
            break
    assert 8 < step < 99


def test_a_write_from_inside_a_write_does_not_wait_for_itself(store, database, threads):
    threads.submit(store.writer.write, lambda tx: store.writer.write(insert(1))).result(20)
    assert stored(database) == [1]


def test_a_transactional_receptor_can_write_while_other_threads_do(engine, store, threads):
    @engine.on("order", name="confirm", transactional=True)
    def confirm(signal, connection):
        others.extend(threads.submit(engine.emit, "other") for _ in range(3))
        engine.emit("confirmed")

    others = []
    engine.emit("order")
    engine.run_until_idle()
    assert len({each.result(20) for each in others}) == 3
    assert [each.state for each in engine.deliveries.list()] == ["succeeded"]
    assert [each.name for each in engine.signals.list()].count("confirmed") == 1


def test_a_child_that_is_forked_during_a_commit_writes_by_itself(store, database, threads):
    # SQLite makes a fork wait for the transaction, so hold the leader just after its commit.
    committed, proceed = threading.Event(), threading.Event()
    wake, store.wake = store.wake, lambda loops: (committed.set(), proceed.wait(20))
    leader = threads.submit(store.writer.write, insert(1))
    assert committed.wait(20)
    store.wake = wake
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        threading.Timer(20, os._exit, [1]).start()
        try:
            store.writer.write(insert(2))
            store.close()
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    proceed.set()
    leader.result(20)
    store.writer.write(insert(3))
    assert stored(database) == [1, 2, 3]
