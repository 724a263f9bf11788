"""How many connections a process opens to PostgreSQL, and who waits for them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from rhythms import DatabaseError, Engine, Every, InvalidInput, Rhythm, current_attempt
from rhythms.store.postgres_url import split_pool_size
from tests.support.sql import execute
from tests.support.waiting import wait_until


@pytest.fixture
def database(postgres_url):
    return postgres_url


def limited_to(connections, url):
    """The URL of a user whom the server allows only that many."""
    name = url.rpartition("/")[2]
    execute(url, f"CREATE ROLE {name} LOGIN CONNECTION LIMIT {connections}")
    execute(url, f"GRANT ALL ON SCHEMA public TO {name}")
    return url.replace("postgres@", f"{name}@")


@contextmanager
def readers(engine, count):
    """Threads that each hold a connection until the block ends."""
    holding, done = threading.Barrier(count + 1), threading.Event()

    def read():
        with engine._context.read():
            holding.wait(20)
            done.wait(60)

    with ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        stack.callback(done.set)
        for _ in range(count):
            threads.submit(read)
        holding.wait(20)
        yield


def test_48_threads_use_at_most_12_connections(make_engine, database, monkeypatch):
    monkeypatch.setattr("rhythms.store.pool.SERVER_FULL_TIMEOUT", -1)
    engine, got = make_engine(database=limited_to(12, database)), []
    engine.on("ping", name="record")(got.append)
    together = threading.Barrier(48)

    def work(_):
        together.wait(20)
        return [engine.signals.get(engine.emit("ping")).id for _ in range(5)]

    with engine, ThreadPoolExecutor(48) as threads:
        emitted = {each for ids in threads.map(work, range(48)) for each in ids}
        wait_until(lambda: len(got) == 240)
    assert {signal.id for signal in got} == emitted


def test_work_moves_while_readers_hold_the_whole_pool(make_engine, database, clock):
    engine, got = make_engine(database=f"{database}?pool_size=2"), []
    engine.on(["tick", "ping"], name="record")(got.append)
    engine.rhythms.put(Rhythm("tick", Every("1m")))
    seen = "SELECT max(seen_at) FROM rhythms_workers"
    with engine, ThreadPoolExecutor(1) as thread:
        with readers(engine, 2):
            listing = thread.submit(engine.rhythms.list)
            clock.advance("1m")
            engine.emit("ping")
            wait_until(lambda: {signal.name for signal in got} == {"tick", "ping"})
            wait_until(lambda: execute(database, seen) == [(clock.micros(),)])
            assert not listing.done()
        assert [each.name for each in listing.result(20)] == ["tick"]


def test_transactional_receptors_wait_their_turn_without_timing_out(make_engine, database, clock):
    engine = make_engine(database=f"{database}?pool_size=2")
    inside, release = [], threading.Event()

    @engine.on("first", name="slow", transactional=True, timeout="10s")
    def slow(signal, connection):
        inside.append(current_attempt())
        release.wait(20)
        # Neither a second connection, nor one for another thread, waits for this receptor.
        with readers(engine, 1):
            engine.signals.get(engine.emit("nested"))

    @engine.on("second", name="quick", transactional=True, timeout="10s")
    def quick(signal, connection):
        inside.append(current_attempt())

    def states():
        return sorted(each.state for each in engine.deliveries.list())

    with engine:
        engine.emit("first")
        wait_until(lambda: inside)
        engine.emit("second")
        wait_until(lambda: states() == ["running", "running"])
        clock.advance("15s")
        assert inside[0].stopping.wait(20)
        assert len(inside) == 1
        release.set()
        wait_until(lambda: states() == ["succeeded", "succeeded"])
    assert not inside[1].stopping.is_set()


def test_a_read_waits_while_the_server_allows_no_more_connections(make_engine, database):
    engine = make_engine(database=limited_to(1, database))
    with ThreadPoolExecutor(4) as threads:
        ids = list(threads.map(lambda _: engine.signals.get(engine.emit("ping")).id, range(20)))
    assert len(set(ids)) == 20


def test_a_receptor_that_makes_its_transaction_read_only_fails(engine):
    @engine.on("ping", name="reader", transactional=True)
    def reader(signal, connection):
        connection.execute("SET TRANSACTION READ ONLY")

    engine.emit("ping")
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list()
    assert (delivery.state, "read-only" in delivery.error) == ("failed", True)


@pytest.mark.parametrize(
    ("given", "rest", "size"),
    [
        ("h/x", "h/x", None),
        ("h/x?pool_size=20", "h/x", 20),
        ("u:a?pool_size=1@h?a=b&pool_size=2&c=d", "u:a?pool_size=1@h?a=b&c=d", 2),
    ],
)
def test_the_url_states_the_size(given, rest, size):
    assert split_pool_size(f"postgresql://{given}") == (f"postgresql://{rest}", size)


@pytest.mark.parametrize("size", ["1", "0", "-3", "ten", "", "1001"])
def test_a_size_that_cannot_work_is_refused(size):
    with pytest.raises(InvalidInput, match=r"pool_size .* from 2 to 1,000"):
        Engine(f"postgresql://127.0.0.1:1/x?pool_size={size}")


def encoded_as(encoding, postgres):
    options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
    postgres.execute(f"CREATE DATABASE as_{encoding} {options}")
    return postgres.url(f"as_{encoding}")


def test_boot_refuses_an_encoding_that_cannot_store_all_text(make_engine, postgres):
    engine = make_engine(database=encoded_as("latin1", postgres))
    for use in (engine.run_until_idle, engine.migrate, lambda: engine.emit("ping")):
        with pytest.raises(DatabaseError, match=r"encoding is LATIN1.*UTF8"):
            use()


def test_a_database_with_no_encoding_stores_any_text(make_engine, postgres):
    engine = make_engine(database=encoded_as("sql_ascii", postgres))

    @engine.on("€", name="bill")
    def bill(signal):
        raise ValueError(f"{signal.payload['owed']} is owed")

    engine.emit("€", {"owed": "5 €"})
    engine.emit("€", {"owed": "6 ¥"})
    engine.run_until_idle()
    errors = {each.error for each in engine.deliveries.list()}
    assert errors == {"ValueError: 5 € is owed", "ValueError: 6 ¥ is owed"}
