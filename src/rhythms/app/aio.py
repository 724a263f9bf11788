"""`engine.aio`: the awaitable form of every operation. Each forwards to the blocking one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from functools import partial, wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec, TypeVar

from rhythms.app.async_bridge import with_connection
from rhythms.app.deadlines import DeadlineOperations
from rhythms.app.deliveries import DeliveryOperations
from rhythms.app.engine import Engine
from rhythms.app.receptors import ReceptorOperations
from rhythms.app.rhythms import RhythmOperations
from rhythms.app.signals import SignalOperations

P = ParamSpec("P")
T = TypeVar("T")

EXPORT_PAGE = 1_000

# Runs a blocking call somewhere other than on the loop.
Offload = Callable[[Callable[[], Any]], Awaitable[Any]]


class _Face:
    def __init__(self, operations: object, engine: Engine, offload: Offload) -> None:
        self._operations = operations
        self._engine = engine
        self._offload = offload


def _awaitable(
    operation: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[_Face, P], Coroutine[Any, Any, T]]:
    @wraps(operation)
    async def forward(face: _Face, /, *args: Any, **kwargs: Any) -> Any:
        call = partial(getattr(face._operations, operation.__name__), *args, **kwargs)
        if kwargs.get("connection") is None:
            return await face._offload(call)
        dialect = face._engine.context.store.database.dialect
        return await with_connection(lambda it: call(connection=it), kwargs["connection"], dialect)

    return forward


class AsyncRhythms(_Face):
    """`engine.rhythms`, awaitable."""

    put = _awaitable(RhythmOperations.put)
    put_many = _awaitable(RhythmOperations.put_many)
    get = _awaitable(RhythmOperations.get)
    list = _awaitable(RhythmOperations.list)
    upcoming = _awaitable(RhythmOperations.upcoming)
    count = _awaitable(RhythmOperations.count)
    history = _awaitable(RhythmOperations.history)
    edits = _awaitable(RhythmOperations.edits)
    pause = _awaitable(RhythmOperations.pause)
    resume = _awaitable(RhythmOperations.resume)
    retime = _awaitable(RhythmOperations.retime)
    reset = _awaitable(RhythmOperations.reset)
    run_now = _awaitable(RhythmOperations.run_now)
    backfill = _awaitable(RhythmOperations.backfill)
    remove = _awaitable(RhythmOperations.remove)


class AsyncDeadlines(_Face):
    """`engine.deadlines`, awaitable."""

    arm = _awaitable(DeadlineOperations.arm)
    arm_many = _awaitable(DeadlineOperations.arm_many)
    cancel = _awaitable(DeadlineOperations.cancel)
    arm_bundle = _awaitable(DeadlineOperations.arm_bundle)
    cancel_bundle = _awaitable(DeadlineOperations.cancel_bundle)
    get = _awaitable(DeadlineOperations.get)
    list = _awaitable(DeadlineOperations.list)
    upcoming = _awaitable(DeadlineOperations.upcoming)
    count = _awaitable(DeadlineOperations.count)


class AsyncSignals(_Face):
    """`engine.signals`, awaitable."""

    get = _awaitable(SignalOperations.get)
    list = _awaitable(SignalOperations.list)


class AsyncDeliveries(_Face):
    """`engine.deliveries`, awaitable."""

    get = _awaitable(DeliveryOperations.get)
    list = _awaitable(DeliveryOperations.list)
    count = _awaitable(DeliveryOperations.count)
    journal = _awaitable(DeliveryOperations.journal)
    retry = _awaitable(DeliveryOperations.retry)
    cancel = _awaitable(DeliveryOperations.cancel)


class AsyncReceptors(_Face):
    """`engine.receptors`, awaitable."""

    list = _awaitable(ReceptorOperations.list)
    remove = _awaitable(ReceptorOperations.remove)


class AsyncEngine(_Face):
    """An engine's operations, run on threads so that they never block the loop.

    `connection=` also takes the async connections of SQLAlchemy, psycopg and aiosqlite.
    """

    def __init__(self, engine: Engine, offload: Offload = asyncio.to_thread) -> None:
        super().__init__(engine, engine, offload)
        self.rhythms = AsyncRhythms(engine.rhythms, engine, offload)
        self.deadlines = AsyncDeadlines(engine.deadlines, engine, offload)
        self.signals = AsyncSignals(engine.signals, engine, offload)
        self.deliveries = AsyncDeliveries(engine.deliveries, engine, offload)
        self.receptors = AsyncReceptors(engine.receptors, engine, offload)

    async def start(self, *, seed: bool = True) -> None:
        """Boot, and fire in the background. `async def` receptors run on this loop."""
        await self._offload(partial(self._engine.start, seed=seed, loop=asyncio.get_running_loop()))

    async def export(self) -> AsyncIterator[str]:
        """The deployment's whole state at one instant, as lines of JSON."""
        lines = self._engine.export()
        while page := await self._offload(lambda: list(islice(lines, EXPORT_PAGE))):
            for line in page:
                yield line

    migrate = _awaitable(Engine.migrate)
    restore = _awaitable(Engine.restore)
    emit = _awaitable(Engine.emit)
    health = _awaitable(Engine.health)
    apply = _awaitable(Engine.apply)
    reload = _awaitable(Engine.reload)
    stop = _awaitable(Engine.stop)
    close = _awaitable(Engine.close)
    run_until_idle = _awaitable(Engine.run_until_idle)
    run_until = _awaitable(Engine.run_until)
