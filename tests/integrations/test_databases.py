"""The fixtures on an application's own database, which its sessions share with the engine."""

import asyncio
from contextlib import closing

import pytest
from sqlalchemy import NullPool, StaticPool, create_engine, make_url, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

from rhythms import Engine, InvalidInput, ManualClock, current_attempt
from rhythms.app.location import deployments_in
from rhythms.integrations.testing import START, isolated

ONE_CONNECTION = {"poolclass": StaticPool, "connect_args": {"check_same_thread": False}}
CREATE, INSERT = text("CREATE TABLE notes (n integer)"), text("INSERT INTO notes VALUES (:n)")
COUNT = text("SELECT count(*) FROM notes")


def url_of(request, kind):
    return "sqlite://" if kind == "memory" else request.getfixturevalue(f"{kind}_url")


def driven(url, sqlite, postgres):
    return make_url(url).set(drivername=sqlite if url.startswith("sqlite") else postgres)


class TestBlockingSessions:
    @pytest.fixture(params=["memory", "sqlite", "postgres", "sqlite outer", "postgres outer"])
    def rhythms_database(self, request):
        kind, *outer = request.param.split()
        url = driven(url_of(request, kind), "sqlite", "postgresql+psycopg")
        sql = create_engine(url, **ONE_CONNECTION if kind == "memory" else {})
        with sql.begin() as connection:
            connection.execute(CREATE)
        if outer:
            with sql.connect() as connection:
                # Python's sqlite3 would begin only at the first change.
                connection.exec_driver_sql("BEGIN" if kind == "sqlite" else "SELECT 1")
                yield connection
                connection.rollback()
                assert connection.scalar(COUNT) == 0
        else:
            yield sql
        sql.dispose()

    def test_calls_commit_with_a_session_and_tasks_write_through_one(
        self, rhythms_database, rhythms_engine, rhythms_advance
    ):
        sessions = sessionmaker(rhythms_database, join_transaction_mode="create_savepoint")

        @rhythms_engine.task
        def plain(n: int):
            with sessions.begin() as session:
                session.execute(INSERT, {"n": n})
                once.using(connection=session, delay="1h").enqueue(n)

        @rhythms_engine.task(transactional=sessions)
        def once(n: int):
            current_attempt().connection.execute(INSERT, {"n": n})

        with sessions() as session:
            plain.using(connection=session).enqueue(0)
            session.rollback()
            plain.using(connection=session).enqueue_many([(n,) for n in range(10)])
            session.commit()
        rhythms_advance("1h")
        with sessions() as session:
            assert session.scalar(COUNT) == 20


class TestAsyncSessions:
    @pytest.fixture(params=["memory", "sqlite", "postgres"])
    def rhythms_database(self, request):
        url = driven(url_of(request, request.param), "sqlite+aiosqlite", "postgresql+asyncpg")
        options = ONE_CONNECTION if request.param == "memory" else {"poolclass": NullPool}
        sql = create_async_engine(url, **options)
        yield sql
        asyncio.run(sql.dispose())

    def test_calls_commit_with_a_session_and_tasks_write_through_one(
        self, rhythms_database, rhythms_engine, rhythms_advance
    ):
        sessions = async_sessionmaker(rhythms_database)

        @rhythms_engine.task
        async def note(n: int):
            async with sessions.begin() as session:
                await session.execute(INSERT, {"n": n})

        async def story():
            async with sessions() as session:
                await session.execute(CREATE)
                await session.commit()
                await note.aio.using(connection=session).enqueue(0)
                await session.rollback()
                await note.aio.using(connection=session).enqueue_many([(n,) for n in range(5)])
                await session.commit()
                rhythms_advance()
                return await session.scalar(COUNT)

        assert asyncio.run(story()) == 5


def test_a_test_neither_sees_nor_changes_the_real_deployment(any_database):
    ran = []
    with closing(Engine(any_database)) as engine:
        task = engine.task(name="mail")(lambda to: ran.append(to))
        task.enqueue("a customer")
        before = list(engine.export())[1:]
        for number in range(2):
            with isolated(engine, ManualClock(START), any_database):
                task.enqueue(number)
                task.using(key="later", delay="1h").enqueue("never")
                engine.run_until_idle()
                assert len(engine.deliveries.list()) == 2
        assert ran == [0, 1]
        assert list(engine.export())[1:] == before
    assert deployments_in(any_database) == ["default"]


def test_a_database_that_threads_could_not_share_is_refused():
    engine = Engine(":memory:")
    for given in (create_engine("sqlite://"), create_engine("sqlite://", poolclass=StaticPool)):
        with (
            pytest.raises(InvalidInput, match="poolclass=StaticPool"),
            isolated(engine, ManualClock(START), given),
        ):
            pass
        given.dispose()
