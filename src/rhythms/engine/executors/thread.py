"""The threads and the event loop on which receptors run."""

import asyncio
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

IDLE_SECONDS = 60.0


class Threads:
    """A pool that grows with the work and shrinks when idle.

    Its threads are daemons: `ThreadPoolExecutor` would keep the interpreter from exiting for as
    long as one receptor is stuck.
    """

    def __init__(self, host_loop: "asyncio.AbstractEventLoop | None") -> None:
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._host_loop = host_loop
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self._starting_loop = threading.Lock()

    def submit(self, task: Callable[[], None]) -> None:
        """Start `task` at once."""
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="rhythms-receptor", daemon=True).start()
        self._tasks.put(task)

    def loop(self) -> "asyncio.AbstractEventLoop":
        """The host's event loop or, if there is none, one on a thread of our own."""
        if self._host_loop is not None and not self._host_loop.is_closed():
            return self._host_loop
        with self._starting_loop:
            if self._own_loop is None:
                loop = self._own_loop = asyncio.new_event_loop()

                def serve() -> None:
                    loop.run_forever()
                    loop.close()

                threading.Thread(target=serve, name="rhythms-async", daemon=True).start()
            return self._own_loop

    def close(self) -> None:
        """Let the idle threads and our own loop end."""
        while self._idle.acquire(blocking=False):
            self._tasks.put(None)
        if self._own_loop is not None:
            self._own_loop.call_soon_threadsafe(self._own_loop.stop)
            self._own_loop = None

    def _serve(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=IDLE_SECONDS)
            except Empty:
                # If the place has just been promised to a task, stay for it.
                if self._idle.acquire(blocking=False):
                    return
                continue
            if task is None:
                return
            task()
            del task
            self._idle.release()
