"""`call`: a Python function, plain or `async def`."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from rhythms.actions.action import Action, ActionFailed, Context, Result
from rhythms.actions.coroutines import complete
from rhythms.actions.fields import Json
from rhythms.actions.imports import import_object, reference
from rhythms.actions.outputs import Access
from rhythms.actions.process import timed_out
from rhythms.model.receptor import EventKind, Interrupted
from rhythms.model.results import exited_cleanly, result_text


def _function(value: object) -> object:
    return value if callable(value) else reference(value)


class Call(Action):
    """Call a function with the signal. What it returns is the output, as JSON unless it is text."""

    shorthand = "function"
    access = Access.EXACT

    function: Annotated[
        str | Callable[..., Any], PlainValidator(_function, json_schema_input_type=str)
    ]
    """"module:function", from the deployment's folder or an installed package."""
    with_: dict[str, Json] = Field(default={}, validation_alias="with", serialization_alias="with")
    """Keyword arguments to pass after the signal."""

    def perform(self, context: Context) -> Result:
        function = self.function
        if isinstance(function, str):
            function = import_object(function, context.workspace.folder)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ActionFailed("the function is a generator; remove its yield", lasting=True)
        keywords = context.json(self.with_)
        arguments = [context.attempt.signal] if _takes_signal(function, keywords) else []
        value = None
        with _exit_ends_the_step(), _flagged_if_stuck(context):
            value = function(*arguments, **keywords)
        if inspect.isawaitable(value):
            value = complete(_awaited(value), context, context.attempt.loop())
        try:
            return Result(result_text(value))
        except (TypeError, ValueError, RecursionError) as error:
            # The work is done, so a retry would do it again.
            raise ActionFailed(
                f"the function ran, but JSON cannot hold the {type(value).__name__} that it "
                f"returned, {context.hide(repr(value))[:200]}: {error}",
                lasting=True,
            ) from None


def _takes_signal(function: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    try:
        signature = inspect.signature(function)
        name = next(iter(signature.bind_partial(None, **keywords).arguments))
    except (TypeError, ValueError):
        return False
    # In `clean_up(dry_run=False)`, a signal would pass for true.
    return name == "signal" or signature.parameters[name].default is inspect.Parameter.empty


async def _awaited(work: Awaitable[object]) -> object:
    # An exit that left the task would end the loop, and every other step on it.
    with _exit_ends_the_step():
        return await work
    return None


@contextmanager
def _exit_ends_the_step() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        if not exited_cleanly(error):
            raise ActionFailed(f"called exit({error.code!r})") from None


@contextmanager
def _flagged_if_stuck(context: Context) -> Iterator[None]:
    # A thread cannot be killed. The run keeps its lease meanwhile, so no retry overlaps it.
    def flag(seconds: float) -> None:
        with suppress(Interrupted):
            context.attempt.record(EventKind.STUCK, context.step, {"error": timed_out(seconds)})

    if context.timeout is None:
        yield
        return
    timer = threading.Timer(context.timeout, flag, [context.timeout])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
