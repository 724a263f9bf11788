"""Calls of tasks: their arguments, their results, and when they start."""

import asyncio
import enum
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from rhythms import (
    Conflict,
    Cron,
    InvalidInput,
    Limit,
    NotFound,
    Receptors,
    TaskFailed,
    current_attempt,
)
from tests.support.sql import connect


@pytest.fixture
def database(any_database):
    return any_database


class Tier(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Plan(BaseModel):
    tier: Tier
    price: Decimal = Field(Decimal(0), alias="Price")


class PlanWithSeats(Plan):
    seats: int = 1


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Login(BaseModel):
    password: SecretStr


@dataclass(eq=False)
class Receipt:
    id: UUID
    at: datetime


def echo(engine, annotation):
    def function(value):
        return value

    function.__annotations__ = {"value": annotation, "return": annotation}
    return engine.task(name="echo")(function)


def test_arguments_and_results_come_back_as_they_went_in(engine):
    # This instant is in the hour that Berlin repeats.
    at = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    plan, seen = Plan(tier=Tier.PAID, Price=Decimal("9.90")), []

    @engine.task(retries=3, timeout="5m")
    def export(tenant: int, plan: Plan, *labels: str, rush: bool = False, **rest: UUID) -> Receipt:
        seen.append((tenant, plan, labels, rush, rest))
        return Receipt(rest["order"], at)

    handle = export.enqueue(7, plan, "a", "b", order=UUID(int=1))
    assert handle.status().state == "waiting"
    engine.run_until_idle()
    assert seen == [(7, plan, ("a", "b"), False, {"order": UUID(int=1)})]
    receipt = export.handle(handle.id).result()
    assert (receipt.id, receipt.at.isoformat()) == (UUID(int=1), "2027-10-31T02:30:00+01:00")
    assert export(1, plan, order=UUID(int=2)).id == UUID(int=2)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (dict[int, set[Tier]], {1: {Tier.FREE}}),
        (tuple[float, timedelta], (0.1, timedelta(microseconds=1))),
        (Open, Open(anything=[1])),
        (int, 2**80),
        (str | None, None),
        (str, "[[" * 100 + "\x00€"),
        (Any, {"a": [1, 2.5, None]}),
    ],
)
def test_a_value_is_exact(engine, annotation, value):
    handle = echo(engine, annotation).enqueue(value)
    engine.run_until_idle()
    assert handle.result() == value


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, "7", "echo: value: input should be a valid integer"),
        (int, True, "echo: value: input should be a valid integer"),
        (list[int], [1, "x"], "echo: value.1: input should be a valid integer"),
        (float, float("inf"), "echo: value"),
        (Plan, PlanWithSeats(tier=Tier.FREE), "echo: value would not come back"),
        (Login, Login(password="hunter2"), "echo: value.password would not come back"),
        (Any, {"at": datetime(2027, 1, 1, tzinfo=UTC)}, "value.at would not come back.*annotate"),
        (Any, {1: 2}, "would not come back"),
        (Any, object(), "echo: value cannot be stored as JSON"),
        (str, "x" * 2**20, r"echo: value has 1,048,578 bytes; the limit is 1 MiB"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_an_argument_that_would_not_arrive_exact_is_refused(engine, annotation, value, message):
    with pytest.raises(InvalidInput, match=message):
        echo(engine, annotation).enqueue(value)
    assert engine.deliveries.list() == []


def test_mistakes_are_refused_at_once_and_by_name(engine):
    def export(tenant: int):
        pass

    with pytest.raises(InvalidInput, match='no argument "tennant"; did you mean "tenant"'):
        engine.task(concurrency=Limit(1, per="tennant"))(export)
    with pytest.raises(InvalidInput, match="echo: value: its type cannot be stored"):
        echo(engine, threading.Thread)
    task = engine.task(export)
    with pytest.raises(InvalidInput, match="export: missing a required argument: 'tenant'"):
        task.enqueue()
    with pytest.raises(InvalidInput, match="call 1: export: tenant"):
        task.enqueue_many([(1,), ("x",)])
    with pytest.raises(InvalidInput, match="debounce needs a key"):
        task.using(debounce="1s")
    with pytest.raises(InvalidInput, match="priority must be a whole number from -100 to 100"):
        task.using(priority=101)
    with pytest.raises(InvalidInput, match="enqueue the task instead"):
        engine.emit("rhythms.call.export")
    with pytest.raises(NotFound):
        task.handle("nothing").result()
    with pytest.raises(Conflict, match="belongs to no engine"):
        Receptors().task(export).enqueue(1)
    assert engine.deliveries.list() == []


def test_a_task_has_middleware_retries_and_a_timeout(engine, clock):
    seen = []

    @engine.around
    def observe(attempt):
        seen.append((attempt.receptor, attempt.number, attempt.signal.payload))
        yield

    @engine.task(retries=1, backoff="1m", timeout="20ms")
    async def hang(tenant: int):
        await asyncio.Event().wait()

    handle = hang.enqueue(7)
    engine.run_until(clock.now() + timedelta(minutes=2))
    assert seen == [("hang", 1, {"tenant": 7}), ("hang", 2, {"tenant": 7})]
    with pytest.raises(TaskFailed, match="past its timeout of 20ms"):
        handle.result()


def test_a_call_reaches_only_its_task(engine, received):
    calls, wild = [], []
    engine.on("*", name="everything")(wild.append)
    task = engine.task(name="export")(lambda: calls.append(1))
    task.enqueue()
    engine.emit("export")
    engine.run_until_idle()
    assert calls == [1]
    assert [each.name for each in wild if "export" in each.name] == ["export"]


def test_a_failure_is_raised_with_its_error_and_traceback(engine):
    @engine.task
    def divide(by: int) -> float:
        return 1 / by

    failing, cancelled = divide.enqueue(0), divide.enqueue(1)
    cancelled.cancel()
    with pytest.raises(TimeoutError, match="it is waiting"):
        failing.result(timeout=0)
    engine.run_until_idle()
    with pytest.raises(TaskFailed, match="ZeroDivisionError") as raised:
        failing.result()
    assert "return 1 / by" in raised.value.traceback
    with pytest.raises(TaskFailed, match="was cancelled"):
        cancelled.result()


def test_a_result_that_cannot_be_stored_fails_for_good(engine):
    task = engine.task(name="odd", retries=3)(lambda: object())
    handle = task.enqueue()
    engine.run_until_idle()
    status = handle.status()
    assert (status.state, status.attempts) == ("failed", 1)
    assert "the function did run" in status.error


def test_a_result_is_exact_for_its_caller_and_masked_where_it_is_shown(engine, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "result-of-a-task")
    handle = echo(engine, str).enqueue("is result-of-a-task")
    engine.run_until_idle()
    assert handle.result() == "is result-of-a-task"
    assert handle.status().output == '"is [redacted]"'


def test_a_default_from_the_environment_is_not_stored(engine, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "default-of-a-task")

    @engine.task
    def fetch(token: str = "default-of-a-task", page: int = 1):
        pass

    fetch.enqueue()
    exported = "".join(engine.export())
    assert "default-of-a-task" not in exported
    assert '"default":1' in exported.replace(" ", "")


def test_a_call_for_later_waits_through_a_clock_that_jumped_and_came_back(engine, clock):
    ran = []
    task = engine.task(name="remind")(lambda label: ran.append(label))
    start = clock.now()
    task.using(at=start + timedelta(hours=2)).enqueue("at")
    engine.run_until_idle()
    clock.advance("1h")
    task.using(delay="10m").enqueue("delay")
    task.using(at=start + timedelta(minutes=62)).enqueue("soon")
    engine.run_until_idle()
    clock.set(start)
    engine.run_until(start + timedelta(minutes=9))
    assert ran == []
    engine.run_until(start + timedelta(minutes=61))
    assert ran == ["delay"]
    engine.run_until(start + timedelta(hours=2))
    assert ran == ["delay", "soon", "at"]


def test_a_call_for_later_holds_no_other_back(engine):
    ran = []
    task = engine.task(name="sync", overlap="queue")(lambda label: ran.append(label))
    task.using(delay="1h").enqueue("later")
    task.enqueue("now")
    engine.run_until_idle()
    assert ran == ["now"]


def test_larger_priorities_go_first(engine, clock):
    ran = []
    task = engine.task(name="work", concurrency=1)(lambda label: ran.append(label))
    task.using(priority=-5).enqueue_many([("low",)] * 20)
    task.enqueue_many([("usual",)] * 20)
    task.using(priority=9, delay="1m").enqueue("urgent")
    clock.advance("1m")
    engine.run_until_idle()
    assert ran == ["urgent", *["usual"] * 20, *["low"] * 20]


def test_a_schedule_calls_the_task_with_its_arguments(engine, clock):
    seen = []

    @engine.task
    def export(plan: Plan):
        seen.append(plan)

    export.schedule("export.7", Cron("0 3 * * *"), Plan(tier=Tier.PAID))
    engine.run_until(clock.now() + timedelta(days=2))
    assert seen == [Plan(tier=Tier.PAID)] * 2


def test_a_task_may_enqueue_its_next_page_for_ever(engine):
    pages = []

    @engine.task
    def crawl(page: int):
        pages.append(page)
        if page < 120:
            crawl.enqueue(page + 1)

    crawl.enqueue(0)
    engine.run_until_idle()
    assert pages == list(range(121))


def test_a_call_commits_or_rolls_back_with_its_caller(engine, database):
    ran = []
    task = engine.task(name="mail")(lambda label: ran.append(label))
    engine.migrate()
    with connect(database) as connection:
        task.using(connection=connection).enqueue("lost")
        connection.rollback()
        task.using(connection=connection).enqueue("kept")
        connection.commit()
    engine.run_until_idle()
    assert ran == ["kept"]


def test_a_transactional_task_finds_its_connection(engine):
    task = engine.task(name="one", transactional=True)(
        lambda: current_attempt().connection.execute("SELECT 1").fetchone()[0]
    )
    handle = task.enqueue()
    engine.run_until_idle()
    assert handle.result() == 1


def square(number: int) -> Decimal:
    return Decimal(number**2)


tasks = Receptors()
square = tasks.task(executor="process")(square)


def test_a_task_runs_in_a_child_process(engine):
    engine.include(tasks)
    handle = square.enqueue(12)
    engine.run_until_idle()
    assert handle.result() == Decimal(144)


def test_a_waiting_caller_is_woken_by_a_worker_elsewhere(make_engine, monkeypatch):
    monkeypatch.setattr("rhythms.engine.results.POLL_INTERVAL", 600)

    async def double(number: int) -> int:
        return 2 * number

    worker, client = make_engine(), make_engine()
    worker.task(double)
    task = client.task(double)
    worker.start()
    assert task.enqueue(1).result(timeout="30s") == 2

    async def many():
        handles = await task.aio.enqueue_many([(n,) for n in range(50)])
        handles.append(await task.aio.using(priority=1).enqueue(50))
        return await asyncio.gather(*(each.aio.result(timeout="30s") for each in handles))

    assert asyncio.run(many()) == list(range(0, 102, 2))


def test_a_call_keeps_its_id_through_export_and_import(engine, make_engine):
    handle = echo(engine, int).using(key="k", priority=3).enqueue(5)
    other = make_engine(database=":memory:")
    other.restore(engine.export())
    task = echo(other, int)
    assert task.using(key="k").enqueue(6).id == handle.id
    other.run_until_idle()
    assert task.handle(handle.id).result() == 5


def test_a_call_that_does_not_fit_is_held_until_code_that_fits_boots(make_engine):
    old, new, held = make_engine(), make_engine(), []
    echo(old, Plan)
    old.on("rhythms.held", name="alert")(held.append)
    old.run_until_idle()
    handle = echo(new, PlanWithSeats).enqueue(PlanWithSeats(tier=Tier.FREE, seats=3))
    old.run_until_idle()
    status = handle.status()
    assert (status.state, status.attempts) == ("held", 0)
    assert "value.seats: extra inputs are not permitted" in status.error
    assert "value.seats" in old.health().problems[0]
    assert [each.payload["count"] for each in held] == [1]
    new.run_until_idle()
    assert handle.result().seats == 3


def test_calls_from_old_code_follow_a_rename_and_nothing_else(make_engine):
    old, new, ran = make_engine(), make_engine(), []
    renamed = old.task(name="send")(lambda: None)
    removed = old.task(name="purge")(lambda: None)
    old.apply()
    new.task(name="mail", renamed_from="send")(lambda: ran.append("mail"))
    new.task(name="bill")(lambda: ran.append("bill"))
    new.run_until_idle()
    renamed.enqueue()
    kept = removed.enqueue()
    new.clock.advance("1m")
    new.run_until_idle()
    assert ran == ["mail"]
    assert kept.status().state == "held"


def test_many_signals_are_emitted_all_or_nothing(engine, received):
    with pytest.raises(InvalidInput, match="signal 1: payload"):
        engine.emit_many([("a", {}), ("b", {"x": object()})])
    ids = engine.emit_many([("a", {"n": 1}), ("b", None, "once"), ("b", None, "once")])
    engine.run_until_idle()
    assert ids[1] == ids[2]
    assert sorted(each.id for each in received) == sorted(ids[:2])
