"""PgQueuer, on asyncpg and uvloop. It stores no result, so a round trip ends with the status."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from datetime import timedelta
from typing import Any

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager
from pgqueuer.core.completion import CompletionWatcher

from benchmarks.queues import Queue
from benchmarks.trials.timing import expect, handler


class Adapter(Queue):
    def __init__(self, url: str, pool: int = 0, **run: Any) -> None:
        self.settings = run
        self.running = self.watcher = None
        self.loop = uvloop.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self._await(self._open(url, pool))

    def _await(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def _open(self, url: str, pool: int) -> None:
        if pool:
            self.connection = await asyncpg.create_pool(url, min_size=pool, max_size=pool)
        else:
            self.connection = await asyncpg.connect(url)
        self.queries = Queries((AsyncpgPoolDriver if pool else AsyncpgDriver)(self.connection))
        if not await self.connection.fetchval("SELECT to_regclass('pgqueuer')"):
            await self.queries.install()
        self.manager = QueueManager(self.queries)

        @self.manager.entrypoint("note")
        async def note(job: Job) -> None:
            handler(int(job.payload))

    async def enqueue_async(self, number: int) -> None:
        await self.queries.enqueue("note", b"%d" % number)

    def enqueue(self, number: int) -> None:
        self._await(self.enqueue_async(number))

    def enqueue_each(self, numbers: range) -> None:
        # It stays on the loop, so that it does not pay for a change of thread on each call.
        self.enqueue_from_coroutines([numbers])

    def enqueue_from_coroutines(self, shares: Sequence[range]) -> None:
        self._await(self._gather(shares))

    def enqueue_many(self, numbers: range) -> None:
        payloads = [b"%d" % number for number in numbers]
        self._await(self.queries.enqueue(["note"] * len(numbers), payloads, [0] * len(numbers)))

    def round_trip(self, number: int) -> int:
        expect("status", self._await(self._complete(number)), "successful")
        return number

    async def _complete(self, number: int) -> str:
        if self.watcher is None:
            driver, at_once = self.queries.driver, timedelta(0)
            self.watcher = CompletionWatcher(driver, queries=self.queries, debounce=at_once)
            await self.watcher.__aenter__()
        (job,) = await self.queries.enqueue("note", b"%d" % number)
        return await self.watcher.wait_for(job)

    def count(self) -> int:
        return self._await(self.connection.fetchval("SELECT count(*) FROM pgqueuer"))

    def start(self) -> None:
        run = self.manager.run(**self.settings)
        self.running = asyncio.run_coroutine_threadsafe(run, self.loop)

    def close(self) -> None:
        if self.watcher is not None:
            self._await(self.watcher.__aexit__(None))
        if self.running is not None:
            self.loop.call_soon_threadsafe(self.manager.shutdown.set)
            self.running.result()
        self._await(self.connection.close())
