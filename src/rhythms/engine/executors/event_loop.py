"""Runs coroutines, on the application's event loop or else on one of the engine's own."""

import asyncio
import logging
import threading
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from rhythms.engine.attempt import RunningAttempt
from rhythms.engine.invocation import failed, invoke_async
from rhythms.engine.worker import ReceptorWorker
from rhythms.model.clock import SECOND, Clock
from rhythms.model.delivery import Ending
from rhythms.model.formats import span
from rhythms.model.receptor import Interrupted

log = logging.getLogger("rhythms")

# Seconds for which a loop may run no callback before it counts as blocked.
BLOCKED_AFTER = 30.0
# Seconds between tries to start the loop's thread, for work that is waiting on another thread.
START_INTERVAL = 0.1


class EventLoopExecutor:
    """Each attempt is a task, which a timeout or a cancellation cancels."""

    default_width = 100

    def __init__(self, clock: Clock, host_loop: asyncio.AbstractEventLoop | None) -> None:
        self._clock = clock
        self._host_loop = host_loop
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._start_error: str | None = None
        # A loop keeps only weak references to its tasks.
        self._tasks: set[asyncio.Task[Ending | None]] = set()
        # When the loop was given a callback that it has yet to run.
        self._unresponsive_since: float | None = None

    def start_pending(self, worker: ReceptorWorker) -> None:
        if (loop := self._loop()) is not None:
            self._call_soon(loop, partial(self._start_tasks, worker))

    def wait_for(self, awaitable: Awaitable[Any], attempt: RunningAttempt) -> Any:
        """Await on the loop, in the context of an attempt that runs on a thread."""
        while (loop := self._loop()) is None:
            if attempt.stopping.wait(START_INTERVAL):
                raise Interrupted
        work = asyncio.run_coroutine_threadsafe(_until_stopped(awaitable, attempt), loop)
        result, error = work.result()
        if isinstance(error, asyncio.CancelledError) and attempt.stop is not None:
            raise Interrupted from error
        if error is not None:
            raise error
        return result

    def problem(self) -> str | None:
        if self._start_error is not None:
            return f"async receptors cannot start: {self._start_error}"
        if self._tasks and (loop := self._loop()) is not None:
            self._call_soon(loop, lambda: None)
        since = self._unresponsive_since
        if since is None or (waited := self._clock.elapsed() - since) < BLOCKED_AFTER:
            return None
        return (
            f"the event loop of async receptors has been blocked for {span(int(waited * SECOND))}; "
            "look for a blocking call in an async def"
        )

    def close(self) -> None:
        loop, self._own_loop = self._own_loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)

    def _call_soon(self, loop: asyncio.AbstractEventLoop, callback: Any) -> None:
        def run() -> None:
            self._unresponsive_since = None
            callback()

        self._unresponsive_since = self._unresponsive_since or self._clock.elapsed()
        # The application may close its loop at any moment. The next call then uses our own.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(run)

    def _loop(self) -> asyncio.AbstractEventLoop | None:
        if self._host_loop is not None and not self._host_loop.is_closed():
            return self._host_loop
        with self._starting:
            if self._own_loop is None:
                self._start_own_loop()
            return self._own_loop

    def _start_own_loop(self) -> None:
        try:
            loop = self._own_loop = asyncio.new_event_loop()
            name = "rhythms-async"
            threading.Thread(target=self._serve, args=(loop,), name=name, daemon=True).start()
        except (OSError, RuntimeError, MemoryError) as error:
            if self._own_loop is not None:
                self._own_loop.close()
            self._own_loop, self._start_error = None, f"no event loop can be started ({error})"
        else:
            self._start_error = None

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._own_loop is loop:
            # A task that raises one of these also stops its loop, where others are still running.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        loop.close()

    def _start_tasks(self, worker: ReceptorWorker) -> None:
        loop = asyncio.get_running_loop()
        while len(worker.running) < worker.width and (attempt := worker.take()) is not None:
            task = loop.create_task(invoke_async(attempt), context=Context())
            self._tasks.add(task)
            task.add_done_callback(partial(self._finish, worker, attempt))
            attempt.when_stopped(partial(_cancel, task))

    def _finish(
        self, worker: ReceptorWorker, attempt: RunningAttempt, task: asyncio.Task[Ending | None]
    ) -> None:
        self._tasks.discard(task)
        # A task that is cancelled before its first step never enters its own code.
        ending = failed(attempt, asyncio.CancelledError()) if task.cancelled() else task.result()
        worker.finish(attempt, ending)
        self._start_tasks(worker)


async def _until_stopped(
    awaitable: Awaitable[Any], attempt: RunningAttempt
) -> tuple[Any, BaseException | None]:
    """The result of `awaitable`, or its exception, which might stop the loop if it were raised."""
    attempt.when_stopped(partial(_cancel, asyncio.current_task()))
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
    finally:
        attempt.when_stopped(None)


def _cancel(task: asyncio.Task[Any] | None) -> None:
    # A loop that has been closed runs the task no further anyway.
    with suppress(RuntimeError):
        if task is not None:
            task.get_loop().call_soon_threadsafe(task.cancel)
