import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

import aiosqlite
import asyncpg
import psycopg
import pytest
from sqlalchemy import event, text
from sqlalchemy.ext.asyncio import (
    AsyncSession,
    async_scoped_session,
    async_sessionmaker,
    create_async_engine,
)

from rhythms import Cron, Deadline, Engine, InvalidInput, NotFound, Receptors, Rhythm

# These declare, or block by design, and none is an operation on the database.
NOT_OPERATIONS = {"run", "from_deployment", "add_source", "add_origin", "workspace"}
NOT_OPERATIONS |= {"aio", "moved_to", *dir(Receptors)}


def operations(of):
    found = inspect.getmembers(type(of), inspect.isroutine)
    return {name for name, _ in found if not name.startswith("_")}


def alchemy(url, driver, **options):
    return create_async_engine(url.replace("://", f"+{driver}://", 1), **options)


@asynccontextmanager
async def connected(way, url, *, autocommit=False):
    driver, _, form = way.partition(" ")
    async with AsyncExitStack() as stack:
        if form:
            pool = alchemy(url, driver, **{"isolation_level": "AUTOCOMMIT"} if autocommit else {})
            stack.push_async_callback(pool.dispose)
            if form == "scoped":
                opened = async_scoped_session(async_sessionmaker(pool), asyncio.current_task)
                stack.push_async_callback(opened.remove)
                yield opened
                return
            opening = pool.connect() if form == "connection" else AsyncSession(pool)
        elif driver == "psycopg":
            opening = await psycopg.AsyncConnection.connect(
                url, autocommit=autocommit, row_factory=psycopg.rows.dict_row
            )
        else:
            path = url.removeprefix("sqlite:///")
            opening = aiosqlite.connect(path, isolation_level=None if autocommit else "")
        yield await stack.enter_async_context(opening)


@pytest.fixture(
    params=[
        "aiosqlite",
        "aiosqlite connection",
        "aiosqlite session",
        "psycopg",
        "psycopg session",
        "asyncpg connection",
        "asyncpg scoped",
    ]
)
def way(request):
    return request.param


@pytest.fixture
def url(request, way):
    return request.getfixturevalue("sqlite_url" if "sqlite" in way else "postgres_url")


@pytest.fixture
def database(sqlite_url):
    """These tests choose their own, so they do not run once for each."""
    return sqlite_url


def test_no_operation_lacks_its_awaitable_form(engine):
    groups = [name for name, each in vars(engine).items() if "Operations" in type(each).__name__]
    assert "rhythms" in groups
    pairs = [(getattr(engine, name), getattr(engine.aio, name)) for name in groups]
    for blocking, face in [*pairs, (engine, engine.aio)]:
        assert operations(blocking) - NOT_OPERATIONS == operations(face)
        for name in operations(face) - {"export"}:
            assert inspect.iscoroutinefunction(getattr(face, name))


def test_an_export_is_read_line_by_line_and_restored(engine, make_engine):
    engine.rhythms.put_many(Rhythm(f"brief.{n}", Cron("0 6 * * *")) for n in range(1_200))
    copy = make_engine(database=":memory:")

    async def main():
        lines = [line async for line in engine.aio.export()]
        assert lines == list(engine.export())
        await copy.aio.restore(lines)

    asyncio.run(main())
    assert copy.rhythms.count()["active"] == 1_200


def test_operations_give_their_results_and_their_refusals(engine, clock, received):
    async def main():
        await engine.aio.rhythms.put(Rhythm("brief", Cron("0 6 * * *")))
        await engine.aio.run_until(clock.now() + timedelta(days=2))
        assert len(await engine.aio.rhythms.history("brief")) == len(received) == 2
        with pytest.raises(NotFound, match='did you mean "brief"'):
            await engine.aio.rhythms.pause("breif")

    asyncio.run(main())


def test_async_receptors_run_on_the_loop_that_started_the_engine(engine):
    async def main():
        ran_on = asyncio.Queue()

        @engine.on("ping")
        async def answer(signal):
            ran_on.put_nowait(asyncio.get_running_loop())

        await engine.aio.start()
        await engine.aio.emit("ping")
        assert await asyncio.wait_for(ran_on.get(), 20) is asyncio.get_running_loop()
        await engine.aio.stop()

    asyncio.run(main())
    assert not engine.running


def test_a_write_commits_or_rolls_back_with_an_async_connection(make_engine, clock, way, url):
    engine, received = make_engine(database=url), []
    engine.on("trial.*", name="recorder")(received.append)

    async def sign_up(connection, user):
        lent = {"connection": connection}
        await engine.aio.deadlines.arm(Deadline(user, clock.now(), "trial.ended"), **lent)
        await engine.aio.emit("trial.began", key=user, **lent)
        await engine.aio.rhythms.put(Rhythm(user, Cron("0 6 * * *")), **lent)
        assert (await engine.aio.rhythms.pause(user, **lent)).state == "paused"

    async def main():
        async with connected(way, url) as connection:
            await sign_up(connection, "gone")
            await connection.rollback()
            await sign_up(connection, "kept")
            with pytest.raises(NotFound):
                await engine.aio.rhythms.pause("gone", connection=connection)
            await connection.commit()

    asyncio.run(main())
    clock.advance("1s")
    engine.run_until_idle()
    assert sorted((s.name, s.key) for s in received) == [
        ("trial.began", "kept"),
        ("trial.ended", "kept"),
    ]
    assert [each.name for each in engine.rhythms.list()] == ["kept"]


def test_a_connection_that_commits_by_itself_gets_a_whole_transaction(make_engine, way, url):
    engine = make_engine(database=url)
    # More than one batch is written before the last of them is refused.
    good = [Rhythm(f"brief.{n}", Cron("0 6 * * *")) for n in range(2_500)]

    async def main():
        async with connected(way, url, autocommit=True) as connection:
            with pytest.raises(InvalidInput, match="never fire"):
                await engine.aio.rhythms.put_many(
                    [*good, Rhythm("never", Cron("0 0 30 2 *"))], connection=connection
                )
            await engine.aio.rhythms.put(good[0], connection=connection)

    asyncio.run(main())
    assert [each.name for each in engine.rhythms.list()] == ["brief.0"]


def test_a_write_that_waits_for_a_lock_holds_up_neither_the_loop_nor_the_locks_owner(
    engine, database
):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        await engine.aio.apply()
        async with connected("aiosqlite session", database) as session:
            await engine.aio.emit("first", connection=session)
            waiting = asyncio.create_task(engine.aio.emit("third"))
            await asyncio.sleep(0)
            await engine.aio.emit("second", connection=session)
            assert not waiting.done()
            await session.commit()
            await waiting

    asyncio.run(main())
    assert [each.name for each in engine.signals.list()] == ["third", "second", "first"]


def test_no_statement_follows_a_cancellation(engine, database):
    engine.apply()
    statements = []

    async def main():
        pool = alchemy(database, "aiosqlite")
        async with pool.connect() as connection:
            task = asyncio.create_task(engine.aio.emit("late", connection=connection))

            @event.listens_for(pool.sync_engine, "after_cursor_execute")
            def cancel(_connection, _cursor, statement, *_):
                statements.append(statement)
                task.cancel()

            with pytest.raises(asyncio.CancelledError):
                await task
            for thread in threading.enumerate():
                if thread.name.startswith("rhythms-aio"):
                    await asyncio.to_thread(thread.join)
            assert len(statements) == 1
            await connection.rollback()
            assert await connection.scalar(text("SELECT 1")) == 1
        await pool.dispose()

    asyncio.run(main())
    assert engine.signals.list() == []


def test_what_cannot_be_joined_is_refused_by_name(engine, database, postgres_url):
    async def main():
        with pytest.raises(InvalidInput, match="not an AsyncEngine; open one"):
            await engine.aio.emit("x", connection=alchemy(database, "aiosqlite"))
        async with connected("psycopg", postgres_url) as connection:
            with pytest.raises(InvalidInput, match="to postgresql, but the engine is on sqlite"):
                await engine.aio.emit("x", connection=connection)
            with pytest.raises(InvalidInput, match=r"goes with engine\.aio"):
                Engine(postgres_url).emit("x", connection=connection)
        bare = await asyncpg.connect(postgres_url)
        with pytest.raises(InvalidInput, match="not a asyncpg"):
            await engine.aio.emit("x", connection=bare)
        await bare.close()

    asyncio.run(main())
