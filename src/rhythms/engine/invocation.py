"""Calls a receptor for one attempt, inside its middleware, and says how the attempt ended."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from rhythms.engine.attempt import RunningAttempt, Stop
from rhythms.model import outcome
from rhythms.model.attempt import active_attempt
from rhythms.model.delivery import Ending
from rhythms.model.errors import DatabaseError, Outage
from rhythms.model.receptor import EventKind, GiveUp, Interrupted, Snooze
from rhythms.model.results import exited_cleanly
from rhythms.ops import log_lines
from rhythms.ops.settle import fence, settle, wake_after_moved
from rhythms.store.external import wrap_external


def invoke(attempt: RunningAttempt) -> Ending | None:
    """Run an attempt on this thread, in a context of its own. None means that it is settled."""
    active_attempt.set(attempt)
    try:
        attempt.prepare()
        if attempt.declared.transactional:
            _call_in_transaction(attempt)
            return None
        attempt.called = True
        if not attempt.services.middleware:
            return _succeeded(attempt, _call(attempt, attempt.signal))
        result = None
        with _middleware(attempt):
            result = _call(attempt, attempt.signal)
        return _succeeded(attempt, result)
    except BaseException as error:
        return failed(attempt, error)


async def invoke_async(attempt: RunningAttempt) -> Ending:
    """Run an attempt of an `async def` in this task, which has a context of its own."""
    active_attempt.set(attempt)
    try:
        if attempt.needs_database:
            await asyncio.to_thread(attempt.prepare)
        else:
            attempt.prepare()
        attempt.called = True
        result = None
        with _middleware(attempt), _clean_exit():
            awaitable: Any = attempt.declared.handler(attempt.signal)
            result = await awaitable
        return _succeeded(attempt, result)
    except BaseException as error:
        return failed(attempt, error)


def released(attempt: RunningAttempt, receptor: str) -> Ending:
    """The ending of a claim that never started, which leaves its delivery as it was."""
    settlement = outcome.released(attempt.claim, attempt.services.store.clock.micros())
    return Ending(receptor, attempt.claim, attempt.lease, settlement, attempted=False)


def failed(attempt: RunningAttempt, error: BaseException) -> Ending:
    """The ending of an attempt that raised `error`."""
    receptor, claim = attempt.declared, attempt.claim
    now = attempt.services.store.clock.micros()
    stopped = isinstance(error, Interrupted | asyncio.CancelledError)
    if stopped and not attempt.called and attempt.stop is not Stop.TIMEOUT:
        return released(attempt, receptor.name)
    if stopped and attempt.stop is Stop.TIMEOUT:
        timeout = TimeoutError(f"it ran past its timeout of {receptor.timeout}")
        # The cause shows where the work was when it was stopped.
        error, timeout.__cause__, stopped = timeout, error, False

    reason = None
    if isinstance(error, Outage) and (receptor.transactional or not attempt.called):
        # Nothing of it was committed, and the fault is not the receptor's.
        reason = str(error)
    elif stopped and (attempt.stop or isinstance(error, Interrupted) or attempt.draining):
        reason = "the engine stopped before it ended"
        if isinstance(error.__cause__, DatabaseError) and not attempt.stop:
            reason = str(error.__cause__)
    if reason is not None:
        once = receptor.at_most_once and attempt.called
        settlement = outcome.cut_off(claim, reason, attempt.began, now, at_most_once=once)
        ending = Ending(receptor.name, claim, attempt.lease, settlement, EventKind.CUT_OFF)
        return outcome.aborted(ending, now) if once and receptor.kind == "workflow" else ending

    settlement = outcome.raised(receptor, claim, error, attempt.began, now)
    if isinstance(error, Snooze):
        # A workflow journals its own timers.
        event = None if receptor.kind == "workflow" else EventKind.SNOOZED
        return Ending(
            receptor.name, claim, attempt.lease, settlement, event, relative=error.relative
        )
    exception = outcome.underlying_exception(error)
    return Ending(
        receptor=receptor.name,
        claim=claim,
        lease=attempt.lease,
        settlement=settlement,
        event=EventKind.ATTEMPT_FAILED,
        exception=exception,
        traceback=None if exception is None else outcome.describe_traceback(exception),
    )


def _succeeded(attempt: RunningAttempt, result: object) -> Ending:
    now = attempt.services.store.clock.micros()
    settlement = outcome.succeeded(attempt.claim, result, attempt.began, now)
    return Ending(attempt.declared.name, attempt.claim, attempt.lease, settlement)


def _call(attempt: RunningAttempt, *arguments: object) -> object:
    handler: Callable[..., Any] = attempt.declared.handler
    try:
        result = handler(*arguments)
        # Under a plain decorator, an `async def` or a generator shows itself only when called.
        if result is not None and inspect.isawaitable(result):
            if attempt.connection is not None:
                getattr(result, "close", lambda: None)()
                raise GiveUp("it is lent a blocking connection, so it cannot be async def")
            result = attempt.wait_for(result)
    except SystemExit as error:
        if exited_cleanly(error):
            return None
        raise
    if result is not None and isinstance(result, GeneratorType | AsyncGeneratorType):
        raise GiveUp("it is a generator, whose body would never run; remove its yield")
    return result


def _call_in_transaction(attempt: RunningAttempt) -> None:
    """Call the receptor and record its success in one transaction."""
    store, result = attempt.services.store, None
    with store.write_for_receptor() as tx:
        with store.database.lending(tx.db) as attempt.connection:
            attempt.called = True
            with _middleware(attempt):
                result = _call(attempt, attempt.signal, attempt.connection)
        if wrap_external(tx.db.connection, tx.db.dialect) is None:
            raise GiveUp("it ended the transaction that it was lent; leave that to the engine")
        locked = tx.receptors.lock([attempt.claim.receptor_id], wait=True)
        ending = _succeeded(attempt, result)
        if fence(tx, [ending]) != [ending]:
            raise Interrupted
        settle(tx, [ending])
        wake_after_moved(tx, locked, [ending])
    log_lines.outcomes([ending], tx.now)


@contextmanager
def _middleware(attempt: RunningAttempt) -> Iterator[None]:
    with ExitStack() as stack:
        for each in attempt.services.middleware:
            stack.enter_context(contextmanager(each)(attempt))
        yield


@contextmanager
def _clean_exit() -> Iterator[None]:
    """A script's `main` may end with `sys.exit(0)`, which is a success."""
    try:
        yield
    except SystemExit as error:
        if not exited_cleanly(error):
            raise
