"""`AsyncRun`: the face of `Run` for an `async def`.

The function's own lines run on a worker's thread, as those of a plain one do, and only its async
steps run on the event loop. So no loop decides the order of its calls, and each replay is the same.
"""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NoReturn, ParamSpec, Self, TypeVar, overload

from rhythms.model.errors import TaskFailed
from rhythms.model.receptor import GiveUp
from rhythms.model.signal import Signal
from rhythms.schedule import Duration, Schedule
from rhythms.workflows.execution import Execution
from rhythms.workflows.run import Joinable, Run, Startable

P = ParamSpec("P")
R = TypeVar("R")

_NO_LOOP = ("no running event loop", "no current event loop")
_ONLY_CALLS = (
    "an async workflow may await only the calls of its run, one at a time; put other awaits, "
    "such as asyncio.gather, in a step, or use run.start and run.join"
)


class AsyncRun:
    """The first argument of a workflow that is an `async def`. `Run` says what each call does."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def id(self) -> str:
        return self._run.id

    def using(
        self,
        *,
        name: str | None = None,
        retries: int | None = None,
        backoff: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Self:
        run = self._run.using(name=name, retries=retries, backoff=backoff, timeout=timeout)
        return type(self)(run)

    @overload
    async def step(
        self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    async def step(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
        return self._run.step(function, *args, **kwargs)

    async def sleep(self, when: Duration | datetime | Schedule) -> None:
        self._run.sleep(when)

    async def wait_for(
        self, pattern: str, match: Mapping[str, Any] | None = None, timeout: Duration | None = None
    ) -> Signal | None:
        return self._run.wait_for(pattern, match, timeout)

    async def start(self, callee: Startable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._run.start(callee, *args, **kwargs)

    @overload
    async def join(
        self, handles: Iterable[Joinable[R]], return_exceptions: Literal[False] = False
    ) -> list[R]: ...
    @overload
    async def join(
        self, handles: Iterable[Joinable[R]], return_exceptions: bool
    ) -> list[R | TaskFailed]: ...
    async def join(
        self, handles: Iterable[Joinable[Any]], return_exceptions: bool = False
    ) -> list[Any]:
        return self._run.join(handles, return_exceptions)

    async def now(self) -> datetime:
        return self._run.now()

    async def patched(self, name: str) -> bool:
        return self._run.patched(name)

    async def restart(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        self._run.restart(*args, **kwargs)


def drive(coroutine: Coroutine[Any, Any, R], execution: Execution) -> R:
    """Run a workflow's coroutine to its end. No call of its run ever yields to a loop."""
    try:
        coroutine.send(None)
    except StopIteration as returned:
        result: R = returned.value
        return result
    except RuntimeError as error:
        if any(text in str(error) for text in _NO_LOOP):
            raise GiveUp(_ONLY_CALLS) from error
        raise
    try:
        execution.stop(GiveUp(_ONLY_CALLS))
    finally:
        coroutine.close()
