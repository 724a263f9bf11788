"""PostgreSQL servers that are demoted, and connections that go silent."""

import pytest

from rhythms import Every, Rhythm
from rhythms.model.errors import Outage
from tests.support.postgres import Postgres, Standby
from tests.support.proxy import Proxy
from tests.support.sql import execute
from tests.support.waiting import wait_until

LISTENERS = (
    "SELECT pid FROM pg_stat_activity WHERE query = 'LISTEN rhythms' "
    "AND datname = current_database()"
)


@pytest.fixture(autouse=True)
def short_bounds(monkeypatch):
    monkeypatch.setattr("rhythms.store.postgres_connection.PROBE_AFTER", 0.2)
    monkeypatch.setattr("rhythms.store.postgres.PING_INTERVAL", 0.2)
    monkeypatch.setattr("rhythms.engine.supervisor.RETRY_INTERVAL", 0.05)


@pytest.fixture(params=["postgres", "pgbouncer"])
def server(request):
    return request.getfixturevalue(request.param)


def ticking(engine):
    got = []
    engine.on("tick", name="record")(got.append)
    engine.rhythms.put(Rhythm("tick", Every("1m"), catchup="all"))
    return got


@pytest.mark.parametrize("restart", [True, False], ids=["restarted", "fenced"])
def test_the_engine_moves_to_the_new_primary(postgres, make_engine, clock, restart):
    with Postgres() as old, Standby(old) as new:
        engine = make_engine(database=new.url_of_both())
        got = ticking(engine)
        with engine:
            wait_until(lambda: old.execute(LISTENERS))
            new.take_over(restart=restart)
            clock.advance("3m")
            wait_until(lambda: len(got) == 3 and new.execute(LISTENERS))
            engine.emit("ping")
            wait_until(lambda: engine.health().healthy)
        assert new.execute("SELECT count(*) FROM rhythms_signals WHERE name = 'ping'") == [(1,)]
        # One URL of a server that is read-only still serves for reading.
        assert len(make_engine(database=old.url()).rhythms.list()) == 1
        engine.close()


def test_firing_resumes_after_a_proxy_goes_silent(server, postgres, make_engine, clock):
    name = postgres.new_database()
    with Proxy(server.port) as proxy:
        engine = make_engine(database=f"{proxy.url(name)}?connect_timeout=2")
        got = ticking(engine)
        with engine:
            clock.advance("1m")
            wait_until(lambda: engine.deliveries.list(state="succeeded"))
            if server is postgres:
                (listener,) = wait_until(lambda: postgres.execute(LISTENERS, name))
            proxy.silence()
            clock.advance("2m")
            wait_until(lambda: len(got) == 3 and engine.health().healthy)
            if server is postgres:
                wait_until(lambda: postgres.execute(LISTENERS, name) not in ([], [listener]))
        engine.close()


def test_a_transaction_that_goes_silent_gives_up_its_locks(postgres, make_engine):
    name = postgres.new_database()
    with Proxy(postgres.port) as proxy:
        engine = make_engine(database=proxy.url(name))

        def write():
            with engine._context.write() as tx:
                tx.db.run("SET LOCAL idle_in_transaction_session_timeout = 0")
                tx.db.run("LOCK rhythms_signals")
                proxy.silence()

        with pytest.raises(Outage, match="stopped answering"):
            write()
        assert engine.signals.get(engine.emit("ping")).name == "ping"
        engine.close()


def test_a_slow_statement_of_a_receptor_is_left_to_finish(server, postgres, make_engine):
    engine = make_engine(database=server.url(postgres.new_database()))

    @engine.on("ping", name="slow", transactional=True)
    def slow(signal, connection):
        connection.execute("SELECT pg_sleep(1.5)")

    engine.emit("ping")
    engine.run_until_idle()
    assert [(each.state, each.attempts) for each in engine.deliveries.list()] == [("succeeded", 1)]


@pytest.mark.parametrize("limit", [1, 5], ids=["server full", "assumed role"])
def test_a_slow_export_is_left_to_finish_for_a_user_with_few_rights(
    postgres_url, make_engine, limit
):
    name = postgres_url.rpartition("/")[2]
    execute(postgres_url, f"CREATE ROLE {name}_owner")
    execute(postgres_url, f"CREATE ROLE {name} LOGIN CONNECTION LIMIT {limit} IN ROLE {name}_owner")
    url = postgres_url.replace("postgres@", f"{name}@") + f"?options=-c%20role%3D{name}_owner"
    with make_engine(database=url)._context.store.database.snapshot() as db:
        assert db.value("SELECT 1 FROM pg_sleep(1)") == 1
