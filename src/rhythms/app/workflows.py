"""What `@engine.workflow` makes of a function."""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from rhythms.app.modules import source_of
from rhythms.app.tasks import Callee, Enqueuer
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_duration
from rhythms.model.receptor import Receptor
from rhythms.model.signal import Signal
from rhythms.model.signature import Signature
from rhythms.model.versions import digest
from rhythms.workflows.async_run import AsyncRun
from rhythms.workflows.function import FunctionWorkflow
from rhythms.workflows.run import Run
from rhythms.workflows.runner import RetryPolicy

P = ParamSpec("P")
R = TypeVar("R")

AsyncFunction = Callable[Concatenate[AsyncRun, P], Coroutine[Any, Any, R]]
PlainFunction = Callable[Concatenate[Run, P], R]
SignalFunction = TypeVar(
    "SignalFunction", bound=Callable[[Run, Signal], object] | Callable[[AsyncRun, Signal], object]
)


class DeclaredWorkflow(Enqueuer[P, R]):
    """A workflow that is called by name. It has what a task has, but runs only in an engine."""

    def __init__(self, callee: Callee, function: Callable[..., object]) -> None:
        super().__init__(callee)
        update_wrapper(cast(Any, self), function, updated=())
        self.function = function


class WorkflowDecorator(Protocol):
    @overload
    def __call__(self, function: AsyncFunction[P, R], /) -> DeclaredWorkflow[P, R]: ...
    @overload
    def __call__(self, function: PlainFunction[P, R], /) -> DeclaredWorkflow[P, R]: ...


def check_workflow(
    name: str, function: Callable[..., object], options: Mapping[str, Any], *, by_signal: bool
) -> None:
    """Refuse a function or an option that no workflow can have."""
    for option in ("transactional", "executor"):
        if options.get(option):
            raise InvalidInput(
                f"{name}: a workflow takes no {option}=; give it to a task, and run.start that",
                option,
            )
    try:
        signature = Signature.whole(function)
        if by_signal:
            signature.bind("run", "signal")
        else:
            signature.bind_partial("run")
    except TypeError:
        wanted = "(run, signal)" if by_signal else "the run first"
        raise InvalidInput(f'the workflow "{name}" must take {wanted}') from None


def as_workflow(
    receptor: Receptor, signature: Signature | None, zone: Callable[[], str]
) -> Receptor:
    """`receptor`, whose handler is the user's function, with that function run as a workflow."""
    function = receptor.handler
    handler = FunctionWorkflow(
        name=receptor.name,
        function=function,
        signature=signature,
        policy=RetryPolicy(receptor.retries, checked_duration(receptor.backoff, "backoff")),
        at_most_once=receptor.at_most_once,
        zone=zone,
    )
    # While a deploy rolls, an old replica must not wake a run: it would leave out the new steps.
    code = getattr(inspect.unwrap(function), "__code__", None)
    source = source_of(function.__module__).digest, code and (code.co_firstlineno, code.co_names)
    return replace(
        receptor,
        handler=handler,
        kind="workflow",
        may_wait=True,
        definition=digest(receptor.parameters, source),
    )
