"""`call`: a Python function, plain or `async def`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from rhythms.actions.action import Action, ActionFailed, Context, Result
from rhythms.actions.fields import Json
from rhythms.actions.imports import import_object, reference
from rhythms.actions.outputs import Access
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
            raise ActionFailed("the function is a generator; remove its yield", permanent=True)
        keywords = context.json(self.with_)
        arguments = [context.attempt.signal] if _takes_signal(function, keywords) else []
        value = None
        with context.time_limit(), _exit_ends_the_step():
            value = function(*arguments, **keywords)
            if inspect.isawaitable(value):
                awaitable, value = value, None
                value = context.attempt.wait_for(awaitable)
        try:
            return Result(result_text(value))
        except (TypeError, ValueError, RecursionError) as error:
            # The work is done, so a retry would do it again.
            raise ActionFailed(
                f"the function ran, but JSON cannot hold the {type(value).__name__} that it "
                f"returned, {context.redact(repr(value))[:200]}: {error}",
                permanent=True,
            ) from None


def _takes_signal(function: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    try:
        signature = inspect.signature(function)
        name = next(iter(signature.bind_partial(None, **keywords).arguments))
    except (TypeError, ValueError):
        return False
    # In `clean_up(dry_run=False)`, the signal would be taken for `dry_run`, and be true.
    return name == "signal" or signature.parameters[name].default is inspect.Parameter.empty


@contextmanager
def _exit_ends_the_step() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        if not exited_cleanly(error):
            raise ActionFailed(f"called exit({error.code!r})") from None
