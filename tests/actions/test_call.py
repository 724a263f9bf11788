import asyncio
import calendar
import sys
import threading
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import BaseModel

from rhythms.model.attempt import active_attempt
from rhythms.model.receptor import GiveUp, Retry, Snooze


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_function_comes_from_the_folder_and_can_import_its_neighbours(bench):
    (bench.folder / "greeting_words.py").write_text("HELLO = 'Hello'")
    (bench.folder / "greeting.py").write_text(
        "from greeting_words import HELLO\n"
        "def greet(signal, times):\n"
        "    return {'text': HELLO * times, 'to': signal.payload['user']}"
    )
    call = {"function": "greeting:greet", "with": {"times": "{{ 1 + 1 }}"}}
    assert bench.do(call=call, payload={"user": 7}).output == '{"text": "HelloHello", "to": 7}'


def test_a_module_named_like_a_library_is_found_and_replaces_nothing(bench):
    (bench.folder / "calendar.py").write_text("def today(): return 'mine'")
    assert bench.do(call="calendar:today").output == "mine"
    assert sys.modules["calendar"] is calendar


def test_an_installed_function_can_be_called(bench):
    assert bench.do(call="sys:getdefaultencoding").output == "utf-8"


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("absent.jobs:go", 'there is no module "absent.jobs"'),
        ("json:dumpss", 'json has no "dumpss"; did you mean "dumps"?'),
        ("needy:go", "ModuleNotFoundError: No module named 'absent_library'"),
    ],
)
def test_what_cannot_be_imported_is_named(bench, target, error):
    (bench.folder / "needy.py").write_text("import absent_library")
    assert error in bench.do(call=target).error


def test_an_exception_fails_the_step_and_keeps_its_traceback(bench):
    def divide(signal):
        return 1 / 0

    step = bench.do(call=divide)
    assert (step.state, step.error) == ("failed", "ZeroDivisionError: division by zero")
    assert "in divide" in step.stderr


def test_the_error_log_has_the_real_exception_and_a_masked_traceback(bench, caplog):
    bench.variables["ACCOUNT"] = "a-private-value"

    def look_up(account):
        raise LookupError(account)

    call = {"function": look_up, "with": {"account": "${ACCOUNT}"}}
    run = bench.start({"name": "a", "call": call, "retries": 1}, on_failure=[bench.noting("b")])
    bench.wait("1m")
    [record] = [each for each in caplog.records if each.levelname == "ERROR"]
    assert record.exc_info[0] is LookupError
    journal = bench.engine.deliveries.journal(run.id)
    tracebacks = [each.detail["traceback"] for each in journal if each.kind == "attempt_failed"]
    assert len(tracebacks) == 2
    for text in (*tracebacks, record.exc_text):
        assert "in look_up" in text
        assert text.endswith("LookupError: [redacted]")
    assert "a-private-value" not in caplog.text
    assert b"a-private-value" not in bench.stored()


def test_a_step_past_its_timeout_is_unhealthy_by_name(bench):
    release = threading.Event()
    bench.declare({"name": "hang", "call": lambda: release.wait(30), "timeout": "10ms"})
    bench.emit()
    problems = bench.engine.health().problems
    release.set()
    (worker,) = bench.engine.workers()
    place = f"process {worker.process} on {worker.host}"
    assert f'"job" is stuck past its timeout in {place}' in problems


@pytest.mark.parametrize(("status", "state"), [(0, "succeeded"), (2, "failed"), ("", "failed")])
def test_exit_ends_only_the_step(bench, status, state):
    assert bench.do(call=lambda: sys.exit(status)).state == state


def test_a_coroutine_is_awaited(bench):
    async def answer(signal):
        await asyncio.sleep(0)
        return signal.name

    assert bench.do(call=answer).output == "go"


def test_coroutines_share_a_loop_that_outlives_an_exit(bench):
    loops = []

    async def leave(status):
        loops.append(asyncio.get_running_loop())
        sys.exit(status)

    steps = [{"name": f"s{n}", "call": {"function": leave, "with": {"status": n}}} for n in (0, 2)]
    assert bench.start(*steps).error == "s2: called exit(2)"
    assert loops[0] is loops[1]


def test_a_coroutine_runs_on_the_hosts_loop(bench):
    async def host():
        ran_on = asyncio.get_running_loop().create_future()

        async def step():
            ran_on.set_result(asyncio.get_running_loop())

        bench.declare({"name": "only", "call": step})
        async with bench.engine:
            await bench.engine.aio.emit("go")
            assert await asyncio.wait_for(ran_on, 30) is asyncio.get_running_loop()

    asyncio.run(host())


@pytest.mark.parametrize(
    ("function", "output"),
    [(lambda dry_run=False: dry_run, "false"), (lambda signal=None: signal.name, "go")],
)
def test_the_signal_does_not_take_the_place_of_an_option(bench, function, output):
    assert bench.do(call=function).output == output


def test_a_generator_is_refused(bench):
    async def never():
        yield

    assert bench.do(call=never).error == "the function is a generator; remove its yield"


def test_a_timeout_cancels_a_coroutine(bench):
    tidied = []

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            tidied.append(True)

    assert bench.do(call=hang, timeout="10ms").error == "timed out after 10ms"
    assert tidied


def test_a_plain_function_past_its_timeout_is_flagged_and_not_repeated(bench):
    def slow():
        attempt = active_attempt.get()
        while all(e.kind != "stuck" for e in bench.engine.deliveries.journal(attempt.delivery_id)):
            attempt.stopping.wait(0.005)
        return "late"

    run = bench.start({"name": "slow", "call": slow, "timeout": "10ms", "retries": 2})
    assert run.kinds == ["step_started", "stuck", "step_succeeded"]
    assert run.steps["slow"].output == "late"


def test_snooze_retry_and_give_up_work_as_in_any_receptor(bench):
    raised = iter([Snooze("1h"), Retry("busy", "2h"), GiveUp("no such account")])

    def act():
        raise next(raised)

    run = bench.start({"name": "act", "call": act})
    assert (run.state, run.steps["act"].state) == ("sleeping", "sleeping")
    bench.wait("2h59m")
    assert (run.state, run.error) == ("retrying", "act: busy")
    bench.wait("1m")
    assert (run.state, run.error) == ("failed", "act: no such account")


def test_a_module_that_exits_as_it_is_imported_fails_the_run(bench):
    (bench.folder / "unguarded.py").write_text("import sys; sys.exit(0)")
    run = bench.start({"name": "a", "call": "unguarded:main"}, bench.noting("b"))
    assert (run.state, run.error, bench.noted) == ("failed", "a: SystemExit: 0", [])


class Charge(BaseModel):
    paid: bool
    share: float = 1.0


@dataclass
class Invoice:
    total: Decimal
    charge: Charge


class Plan(str, Enum):  # noqa: UP042 - its str() is not its value
    PRO = "pro"


class Table:
    def __iter__(self):
        return iter(["heading"])


@pytest.mark.parametrize(
    ("value", "output"),
    [
        (Charge(paid=True), '{"paid": true, "share": 1.0}'),
        (
            Invoice(Decimal("0.10"), Charge(paid=False)),
            '{"total": "0.10", "charge": {"paid": false, "share": 1.0}}',
        ),
        ({"id": UUID(int=1)}, '{"id": "00000000-0000-0000-0000-000000000001"}'),
        ([datetime(2027, 1, 1, tzinfo=UTC)], '["2027-01-01T00:00:00+00:00"]'),
        ({"a": deque([1]), "b": {"x": 2}.values(), "c": {3}}, '{"a": [1], "b": [2], "c": [3]}'),
        (Path("/srv/x"), "/srv/x"),
        (Plan.PRO, "pro"),
        (b"bytes", "bytes"),
    ],
)
def test_what_a_function_returns_is_json(bench, value, output):
    assert bench.do(call=lambda: value).output == output


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ({"mean": float("nan")}, "{'mean': nan}"),
        (Charge(paid=True, share=float("inf")), "share=inf"),
        ({"rows": Table()}, "a Table cannot be written as JSON"),
    ],
)
def test_a_value_that_json_cannot_hold_fails_its_step_with_no_retry(bench, value, named):
    step = bench.do(call=lambda: value, retries=3)
    assert (step.state, step.attempts) == ("failed", 1)
    assert step.error.startswith("the function ran, but JSON cannot hold")
    assert named in step.error
