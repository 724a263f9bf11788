"""`AsyncRun`: the face of `Run` for an `async def`.

The function's own lines run on a worker's thread, as those of a plain one do, and only its async
steps run on the event loop. So no loop decides the order of its calls, and each replay is the same.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from functools import wraps
from typing import Any, Literal, NoReturn, ParamSpec, Self, TypeVar, cast, overload

from rhythms.model.errors import TaskFailed
from rhythms.model.receptor import GiveUp
from rhythms.model.signal import Signal
from rhythms.schedule import Duration, Schedule
from rhythms.workflows.execution import Execution
from rhythms.workflows.run import Joinable, Run, Startable

P = ParamSpec("P")
R = TypeVar("R")
Method = TypeVar("Method", bound=Callable[..., Coroutine[Any, Any, Any]])

_NO_LOOP = ("no running event loop", "no current event loop")
_ONLY_CALLS = (
    "an async workflow may await only the calls of its run, one at a time; put other awaits, "
    "such as asyncio.gather, in a step, or use run.start and run.join"
)


class _Unawaited:
    """The calls that a function has made and not awaited yet, oldest first.

    Python only warns of a forgotten `await`, and the run would go on without that step or wait.
    """

    def __init__(self) -> None:
        self._calls: deque[Coroutine[Any, Any, Any]] = deque()

    def add(self, name: str, begin: Callable[[], Awaitable[R]]) -> Coroutine[Any, Any, R]:
        async def in_turn() -> R:
            if self._calls and self._calls[0] is call:
                del self._calls[0]
            else:
                self.refuse()
            return await begin()

        call = in_turn()
        cast(Any, call).__name__ = name
        self._calls.append(call)
        return call

    def refuse(self) -> None:
        if self._calls:
            name = cast(Any, self._calls[0]).__name__
            raise GiveUp(f'a call of run.{name} was not awaited; write "await run.{name}(...)"')

    def close(self) -> None:
        while self._calls:
            self._calls.pop().close()


def _awaited_in_turn(method: Method) -> Method:
    @wraps(method)
    def call(run: "AsyncRun", /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, Any]:
        return run._unawaited.add(method.__name__, lambda: method(run, *args, **kwargs))

    return cast(Method, call)


class AsyncRun:
    """The first argument of a workflow that is an `async def`. `Run` says what each call does."""

    def __init__(self, run: Run, unawaited: _Unawaited | None = None) -> None:
        self._run = run
        self._unawaited = unawaited or _Unawaited()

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
        return type(self)(run, self._unawaited)

    @overload
    async def step(
        self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @_awaited_in_turn
    async def step(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
        return self._run.step(function, *args, **kwargs)

    @_awaited_in_turn
    async def sleep(self, when: Duration | datetime | Schedule) -> None:
        self._run.sleep(when)

    @_awaited_in_turn
    async def wait_for(
        self, pattern: str, match: Mapping[str, Any] | None = None, timeout: Duration | None = None
    ) -> Signal | None:
        return self._run.wait_for(pattern, match, timeout)

    @_awaited_in_turn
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
    @_awaited_in_turn
    async def join(
        self, handles: Iterable[Joinable[Any]], return_exceptions: bool = False
    ) -> list[Any]:
        return self._run.join(handles, return_exceptions)

    @_awaited_in_turn
    async def now(self) -> datetime:
        return self._run.now()

    @_awaited_in_turn
    async def patched(self, name: str) -> bool:
        return self._run.patched(name)

    @_awaited_in_turn
    async def restart(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        self._run.restart(*args, **kwargs)


def drive(
    function: Callable[[AsyncRun], Coroutine[Any, Any, R]], run: Run, execution: Execution
) -> R:
    """Run an async workflow to its end. No call of its run ever yields to a loop."""
    unawaited = _Unawaited()
    try:
        result = _result_of(function(AsyncRun(run, unawaited)), execution)
        unawaited.refuse()
    finally:
        unawaited.close()
    return result


def _result_of(coroutine: Coroutine[Any, Any, R], execution: Execution) -> R:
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
