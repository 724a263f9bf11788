"""Calls from coroutines: those that are ready together share one trip to a thread, and a commit."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context

from rhythms.model.calls import Call

_Waiting = tuple[Call, asyncio.Future[str]]


class CallBatcher:
    """Takes calls that have no key, since one that has may wait long for a lock."""

    def __init__(self, write: Callable[[list[Call]], Sequence[str | Exception]], size: int) -> None:
        self._write = write
        self._size = size
        # A loop is here for as long as it has calls that are waiting or being written.
        self._waiting: dict[asyncio.AbstractEventLoop, list[_Waiting]] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def enqueue(self, call: Call) -> str:
        loop = asyncio.get_running_loop()
        if loop not in self._waiting:
            self._waiting[loop] = []
            # The batch is written on nobody's behalf, so it takes no caller's context.
            writer = loop.create_task(self._write_all(loop), context=Context())
            self._writers.add(writer)
            writer.add_done_callback(self._ended)
        call_id: asyncio.Future[str] = loop.create_future()
        self._waiting[loop].append((call, call_id))
        return await call_id

    async def _write_all(self, loop: asyncio.AbstractEventLoop) -> None:
        waiting = self._waiting[loop]
        while batch := waiting[: self._size]:
            outcomes = await asyncio.to_thread(self._write, [call for call, _ in batch])
            del waiting[: len(batch)]
            for (_, call_id), outcome in zip(batch, outcomes, strict=True):
                _resolve(call_id, outcome)
        del self._waiting[loop]

    def _ended(self, writer: asyncio.Task[None]) -> None:
        """If the writer failed or was cancelled, its callers must not wait for ever."""
        self._writers.discard(writer)
        error = asyncio.CancelledError() if writer.cancelled() else writer.exception()
        if error is not None:
            for _, call_id in self._waiting.pop(writer.get_loop()):
                _resolve(call_id, error)


def _resolve(call_id: asyncio.Future[str], outcome: str | BaseException) -> None:
    if call_id.done():
        return
    if isinstance(outcome, str):
        call_id.set_result(outcome)
    else:
        call_id.set_exception(outcome)
