"""Runs a coroutine for a step's thread, and cancels it on a timeout or an interruption."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from rhythms.actions.action import ActionFailed, Context
from rhythms.model.formats import timed_out
from rhythms.model.receptor import Interrupted

Value = TypeVar("Value")

_POLL = 0.05


def complete(
    work: Awaitable[Value], context: Context, loop: asyncio.AbstractEventLoop | None = None
) -> Value:
    """The result of `work`, run on another thread's `loop`, or else on a new one."""
    if loop is None:
        return asyncio.run(_supervise(work, context))
    return asyncio.run_coroutine_threadsafe(_supervise(work, context), loop).result()


async def _supervise(work: Awaitable[Value], context: Context) -> Value:
    task = asyncio.ensure_future(work)
    began = time.monotonic()
    while True:
        await asyncio.wait([task], timeout=_POLL)
        if task.done():
            return task.result()
        if context.attempt.stopping.is_set():
            await _cancel(task)
            raise Interrupted
        if context.timeout is not None and time.monotonic() - began > context.timeout:
            await _cancel(task)
            raise ActionFailed(timed_out(context.timeout))


async def _cancel(task: "asyncio.Future[Value]") -> None:
    # It must have tidied up before a retry begins.
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
