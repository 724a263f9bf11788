"""Runs a coroutine on the step's thread, and cancels it on a timeout or an interruption."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from rhythms.actions.action import ActionFailed, Context
from rhythms.actions.process import timed_out
from rhythms.model.receptor import Interrupted

Value = TypeVar("Value")

_POLL = 0.05


def complete(work: Awaitable[Value], context: Context) -> Value:
    """The result of `work`."""
    return asyncio.run(_supervise(work, context))


async def _supervise(work: Awaitable[Value], context: Context) -> Value:
    # Leaving early is enough to cancel: `asyncio.run` cancels what is left, and waits for it.
    task = asyncio.ensure_future(work)
    began = time.monotonic()
    while True:
        await asyncio.wait([task], timeout=_POLL)
        if task.done():
            return task.result()
        if context.attempt.interrupted.is_set():
            raise Interrupted
        if context.timeout is not None and time.monotonic() - began > context.timeout:
            raise ActionFailed(timed_out(context.timeout))
