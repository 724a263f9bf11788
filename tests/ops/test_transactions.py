import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import psycopg2
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.orm import Session

from rhythms import Deadline, Every, InvalidInput, Rhythm
from tests.conftest import START
from tests.support.sql import connect, execute
from tests.support.waiting import wait_until


@contextmanager
def callers(kind, url):
    if kind == "driver" or (kind == "older driver" and url.startswith("sqlite")):
        with closing(connect(url)) as connection:
            yield connection
    elif kind == "older driver":
        with closing(psycopg2.connect(url)) as connection:
            yield connection
    else:
        alchemy = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        with Session(alchemy) if kind == "session" else alchemy.connect() as connection:
            yield connection
        alchemy.dispose()


@pytest.mark.parametrize("kind", ["driver", "older driver", "connection", "session"])
def test_writes_commit_and_roll_back_with_the_caller(engine, database, received, kind):
    def write(connection, name):
        engine.rhythms.put(Rhythm(name, Every("1h")), connection=connection)
        engine.rhythms.retime(name, Every("2h"), connection=connection)
        engine.rhythms.run_now(name, connection=connection)
        engine.deadlines.arm(Deadline(name, START, "100% :due"), connection=connection)
        engine.emit(name, key=name, connection=connection)

    with callers(kind, database) as connection:
        for name in ("undone", "kept", "undone again"):
            write(connection, name)
            connection.commit() if name == "kept" else connection.rollback()
    engine.run_until(START + timedelta(hours=2))
    assert [(s.cause, s.rhythm or s.key) for s in received] == [
        (cause, "kept") for cause in ("run_now", "emit", "deadline", "tick")
    ]


def test_a_connection_that_commits_by_itself_gets_a_whole_write(engine, database, received):
    with closing(connect(database)) as connection:
        setattr(
            connection,
            *(("isolation_level", None) if "sqlite" in database else ("autocommit", True)),
        )
        engine.emit("ping", connection=connection)
    engine.run_until_idle()
    assert len(received) == 1


def test_anything_else_is_refused_as_a_connection(engine):
    with pytest.raises(InvalidInput, match="sqlite3, psycopg or SQLAlchemy"):
        engine.emit("ping", connection="dsn")


def test_a_receptors_own_writes_commit_with_its_success(engine, database, received):
    execute(database, "CREATE TABLE ledger (entry integer)")
    attempts = []

    @engine.on("pay", transactional=True, retries=1)
    def pay(signal, connection):
        attempts.append(signal.id)
        connection.execute(f"INSERT INTO ledger VALUES ({len(attempts)})")
        engine.emit("paid", connection=connection)
        assert len(attempts) > 1

    engine.emit("pay")
    engine.run_until(START + timedelta(minutes=1))
    assert execute(database, "SELECT entry FROM ledger") == [(2,)]
    assert [s.name for s in received] == ["pay", "paid"]
    assert [(d.state, d.attempts) for d in engine.deliveries.list(receptor="pay")] == [
        ("succeeded", 2)
    ]


def test_a_receptor_that_commits_the_lent_transaction_is_told(engine):
    engine.on("pay", name="pay", transactional=True, retries=5)(lambda signal, lent: lent.commit())
    engine.emit("pay")
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list(state="failed")
    assert "leave that to the engine" in delivery.error


def test_a_lent_connection_has_the_servers_own_settings(make_engine, postgres_url):
    engine = make_engine(database=postgres_url)

    @engine.on("ask", transactional=True)
    def ask(signal, connection):
        return connection.execute("SHOW enable_seqscan").fetchone()[0]

    engine.emit("ask")
    engine.run_until_idle()
    assert engine.deliveries.list()[0].output == "on"


def test_a_lost_connection_is_not_charged_to_the_receptor(make_engine, postgres_url):
    engine, calls = make_engine(database=postgres_url), []

    @engine.on("pay", transactional=True)
    def pay(signal, connection):
        calls.append(signal)
        if len(calls) == 1:
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    engine.emit("pay")
    engine.run_until_idle()
    assert ([d.state for d in engine.deliveries.list()], len(calls)) == (["succeeded"], 2)


def test_the_caller_can_read_the_engine_while_other_writers_wait_for_it(engine, database):
    engine.rhythms.put(Rhythm("a", Every("1h")))
    with closing(connect(database)) as connection, ThreadPoolExecutor() as pool:
        engine.rhythms.pause("a", connection=connection)
        waiting = pool.submit(engine.rhythms.retime, "a", Every("2h"))
        for _ in range(200):
            assert engine.rhythms.get("a").state == "active"
        connection.commit()
        assert waiting.result().state == "paused"


@pytest.mark.parametrize("own", ["rhythms.db", ":memory:"])
@pytest.mark.parametrize("other", ["shop.db", ":memory:"])
def test_a_connection_to_another_file_is_refused(make_engine, tmp_path, monkeypatch, own, other):
    monkeypatch.chdir(tmp_path)
    engine = make_engine(database=own)
    engine.on("order", name="ship")(print)
    with closing(sqlite3.connect(other)) as connection:
        with pytest.raises(InvalidInput, match=f"is to .*{other}, but the engine is on .*{own}"):
            engine.emit("order", connection=connection)
        assert connection.execute("SELECT name FROM sqlite_master").fetchall() == []


def test_a_receptors_row_factory_is_its_own(engine, database, received):
    def named(cursor, row):
        return {column[0]: value for column, value in zip(cursor.description, row, strict=True)}

    @engine.on("ask", transactional=True)
    def ask(signal, connection):
        assert connection.execute("SELECT 1 AS one").fetchone() == (1,)
        connection.row_factory = named if "sqlite" in database else dict_row
        engine.emit("answer", connection=connection)
        engine.signals.list()

    for _ in range(2):
        engine.emit("ask")
        engine.run_until_idle()
    assert [d.state for d in engine.deliveries.list(receptor="ask")] == ["succeeded"] * 2


@pytest.mark.parametrize("quarantine_after", [None, 1])
def test_a_failing_rhythm_that_a_caller_holds_stops_no_delivery(
    make_engine, postgres_url, quarantine_after
):
    engine, pinged = make_engine(database=postgres_url), threading.Event()
    engine.on("ping", name="ping")(lambda signal: pinged.set())
    engine.scheduled(Every("1h"), name="bad", quarantine_after=quarantine_after)(lambda _: 1 / 0)
    engine.apply()
    engine.rhythms.run_now("bad")
    with closing(connect(postgres_url)) as connection:
        engine.rhythms.retime("bad", Every("2h"), connection=connection)
        engine.start(seed=False)
        wait_until(lambda: engine.deliveries.list("failed"))
        engine.emit("ping")
        assert pinged.wait(10)
