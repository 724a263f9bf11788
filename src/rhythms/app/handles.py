"""The handle by which a caller follows one call."""

import json
from typing import Any, Generic, TypeVar

from rhythms.app.call_client import CallClient
from rhythms.model.codec import Codec
from rhythms.reports.statuses import DeliveryStatus
from rhythms.schedule import Duration

R_co = TypeVar("R_co", covariant=True)


class Handle(Generic[R_co]):
    """One call of a task or a workflow. `task.handle(id)` makes it again, in any process."""

    __slots__ = ("_calls", "_codec", "_receptor", "id")

    def __init__(self, call_id: str, receptor: str, calls: CallClient, codec: Codec) -> None:
        self.id = call_id
        self._receptor = receptor
        self._calls = calls
        self._codec = codec

    @property
    def aio(self) -> "AsyncHandle[R_co]":
        """The same operations, awaitable."""
        return AsyncHandle(self)

    def status(self) -> DeliveryStatus:
        return self._calls.status(self.id, self._receptor)

    def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for the call to end. It raises `TaskFailed`, or `TimeoutError` past `timeout`."""
        return self.decode(self._calls.wait(self.id, timeout, self._receptor))

    def cancel(self, *, connection: Any = None) -> DeliveryStatus:
        """End the call. One that is running is told to stop."""
        return self._calls.cancel(self.id, self._receptor, connection=connection)

    def decode(self, text: str | None) -> R_co:
        """The result that was stored as `text`."""
        result: R_co = None if text is None else self._codec.decode(json.loads(text))  # type: ignore[assignment]
        return result

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Handle {self.id}>"


class AsyncHandle(Generic[R_co]):
    """`handle.aio`. Waiting for a result holds no thread."""

    def __init__(self, handle: Handle[R_co]) -> None:
        self._handle = handle
        self._calls = handle._calls

    async def status(self) -> DeliveryStatus:
        return await self._calls.context.forward(lambda _: self._handle.status())

    async def result(self, timeout: Duration | None = None) -> R_co:
        handle = self._handle
        return handle.decode(await self._calls.wait_async(handle.id, timeout, handle._receptor))

    async def cancel(self, *, connection: Any = None) -> DeliveryStatus:
        forward = self._calls.context.forward
        return await forward(lambda it: self._handle.cancel(connection=it), connection)
