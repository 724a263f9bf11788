"""`call`: a Python function, plain or `async def`."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, model_validator

from rhythms.actions.action import Action, ActionFailed, Context, Result
from rhythms.actions.fields import Json
from rhythms.actions.imports import import_object, reference
from rhythms.actions.outputs import Access
from rhythms.model.importable import Importable
from rhythms.model.results import exited_cleanly, result_text, run_on_new_loop
from rhythms.model.signal import Signal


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
    args: tuple[Json, ...] | None = None
    """Positional arguments to pass in place of the signal."""
    with_: dict[str, Json] = Field(default={}, validation_alias="with", serialization_alias="with")
    """Keyword arguments to pass after the signal."""
    executor: Literal["process"] | None = None
    """With "process", it runs in a child process, which its timeout kills."""

    @model_validator(mode="after")
    def _can_be_imported(self) -> Self:
        if self.executor is not None and not isinstance(self.function, str):
            Importable.declared(self.function)
        return self

    def perform(self, context: Context) -> Result:
        folder = context.workspace.folder
        call = _Call(self.function, folder, context.json(self.args), context.json(self.with_))
        attempt = context.attempt
        try:
            with attempt.borrow_child() if self.executor else nullcontext() as call_in_child:
                if call_in_child is None:
                    function = call.load(attempt.wait_for)
                    with context.time_limit():
                        return Result(function(attempt.signal))
                if callable(self.function):
                    call = call._replace(function=Importable.of(self.function))
                with context.time_limit():
                    return Result(call_in_child(call) or "")
        except _NotJson as error:
            kind, value, reason = error.args
            # The work is done, so a retry would do it again.
            raise ActionFailed(
                f"the function ran, but JSON cannot hold the {kind} that it returned, "
                f"{context.redact(value)[:200]}: {reason}",
                permanent=True,
            ) from None


class _NotJson(Exception):
    """The name of a result's type, its `repr`, and why JSON cannot hold it."""


class _Call(NamedTuple):
    """A function and its arguments. It is a `Loader`, so that a child process can make the call."""

    function: str | Importable | Callable[..., Any]
    folder: Path
    arguments: list[Any] | None
    keywords: dict[str, Any]

    @property
    def module(self) -> str:
        if isinstance(self.function, Importable):
            return self.function.module
        return str(self.function).partition(":")[0]

    def load(
        self, wait_for: Callable[[Awaitable[object]], object] = run_on_new_loop
    ) -> Callable[[Signal], str]:
        """Import the function, and return what calls it and gives its result as text."""
        function = self.function
        if isinstance(function, str):
            function = import_object(function, self.folder)
        elif isinstance(function, Importable):
            function = function.load()
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ActionFailed("the function is a generator; remove its yield", permanent=True)
        return partial(_call, function, self.arguments, self.keywords, wait_for)


def _call(
    function: Any,
    arguments: list[Any] | None,
    keywords: dict[str, Any],
    wait_for: Callable[[Awaitable[object]], object],
    signal: Signal,
) -> str:
    if arguments is None:
        arguments = [signal] if _takes_signal(function, keywords) else []
    value = None
    with _exit_ends_the_step():
        returned = function(*arguments, **keywords)
        value = wait_for(returned) if inspect.isawaitable(returned) else returned
    try:
        return result_text(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise _NotJson(type(value).__name__, repr(value), str(error)) from None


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
