import pytest
from sqlalchemy import NullPool, create_engine, func, make_url, select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

from rhythms import InvalidInput, current_attempt

BLOCKING = ["sqlite+pysqlite", "postgresql+psycopg", "postgresql+psycopg2"]
ASYNC = ["sqlite+aiosqlite", "postgresql+psycopg_async", "postgresql+asyncpg"]


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)


@pytest.fixture(params=BLOCKING + ASYNC)
def driver(request):
    return request.param


@pytest.fixture
def database(request, driver):
    return request.getfixturevalue("sqlite_url" if "sqlite" in driver else "postgres_url")


@pytest.fixture
def orders(database):
    """Counts the rows that are committed."""
    bind = create_engine(database.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    Base.metadata.create_all(bind)

    def count():
        with bind.connect() as connection:
            return connection.scalar(select(func.count(Order.id)))

    return count


@pytest.fixture
def run(engine, driver, database):
    """Delivers one signal to `work`, which gets the blocking face of the receptor's session."""

    def run(work, url=database, **options):
        url, name = make_url(url), f"job{len(engine.declared)}"
        backend = url.get_backend_name()
        url = url.set(
            drivername=next(
                d
                for d in (driver, *(ASYNC if driver in ASYNC else BLOCKING))
                if d.startswith(backend)
            )
        )
        if driver in ASYNC:
            make = async_sessionmaker(create_async_engine(url, poolclass=NullPool, **options))

            async def receptor(signal, session):
                assert current_attempt().connection is session
                await session.run_sync(work)
        else:
            make = sessionmaker(create_engine(url, poolclass=NullPool, **options))

            def receptor(signal, session):
                assert current_attempt().connection is session
                work(session)

        engine.on(name, name=name, transactional=make)(receptor)
        engine.emit(name)
        engine.run_until_idle()
        return engine.deliveries.list(receptor=name)[0]

    return run


def test_writes_commit_with_the_success_or_not_at_all(engine, run, orders):
    def add(session):
        with session.begin_nested():
            session.add(Order(id=1))
        session.add(Order(id=2))
        engine.emit("order.added", connection=session)

    assert run(add).state == "succeeded"
    assert (orders(), len(engine.signals.list("order.added"))) == (2, 1)

    def then(ending):
        def work(session):
            session.add(Order(id=3))
            session.flush()
            ending(session)

        return run(work)

    assert "ZeroDivisionError" in then(lambda _: 1 / 0).error
    assert "IntegrityError" in then(lambda session: session.add(Order(id=1))).error
    assert "leave that to the engine" in then(lambda session: session.commit()).error
    assert "leave that to the engine" in then(lambda session: session.rollback()).error
    if engine.database.startswith("postgresql"):
        cancel = engine.deliveries.cancel
        assert then(lambda _: cancel(current_attempt().delivery_id)).state == "cancelled"
    else:
        assert "pass connection=session" in then(lambda _: engine.emit("locked.out")).error
    assert orders() == 2


def test_a_sessionmaker_that_cannot_share_the_transaction_is_refused(
    run, make_engine, database, tmp_path
):
    called = []
    others = [f"sqlite:///{tmp_path}/other.db"]
    if database.startswith("postgresql"):
        others.append(make_url(database).set(database="postgres"))
    for other in others:
        assert "the two must share a database" in run(called.append, other).error
    assert "AUTOCOMMIT" in run(called.append, isolation_level="AUTOCOMMIT").error
    assert called == []


@pytest.mark.parametrize("driver", BLOCKING[:1])
def test_a_function_must_fit_its_sessionmaker(engine, driver):
    async def awaits(signal, session): ...

    def blocks(signal, session): ...

    for function, make, reason in [
        (awaits, sessionmaker(), "give transactional= an async_sessionmaker"),
        (blocks, async_sessionmaker(), "must be async def"),
        (blocks, create_engine("sqlite://"), "of type Engine"),
    ]:
        with pytest.raises(InvalidInput, match=reason):
            engine.on("go", transactional=make)(function)
