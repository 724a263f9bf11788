"""PgQueuer, on asyncpg and uvloop as its own command runs it."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager

from benchmarks.subjects import Subject
from benchmarks.trials.timing import handler


class Adapter(Subject):
    ready_rate = 20_000

    def __init__(self, url: str, dequeue_timeout: float | None = None, **run: Any) -> None:
        if dequeue_timeout is not None:
            run["dequeue_timeout"] = timedelta(seconds=dequeue_timeout)
        self.settings = run
        self.running = None
        self.loop = uvloop.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self._await(self._open(url))

    def _await(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def _open(self, url: str) -> None:
        self.connection = await asyncpg.connect(url)
        self.queries = Queries(AsyncpgDriver(self.connection))
        await self.queries.install()
        self.manager = QueueManager(self.queries)

        @self.manager.entrypoint("due")
        async def receive(job: Job) -> None:
            handler(int(job.payload))

    async def _put(self, number: int, at: datetime) -> None:
        await self.queries.enqueue("due", b"%d" % number, execute_after=at - datetime.now(UTC))

    def put(self, kind: str, number: int, at: datetime) -> None:
        self._await(self._put(number, at))

    def put_each(self, kind: str, instants: Sequence[datetime]) -> None:
        # It stays on the loop, so that it does not pay for a change of thread on each call.
        async def each() -> None:
            for number, at in enumerate(instants):
                await self._put(number, at)

        self._await(each())

    def put_many(self, kind: str, instants: Sequence[datetime]) -> None:
        # It takes delays from the server's `now()`, which stands still within a transaction.
        async def many(size: int) -> None:
            async with self.connection.transaction():
                now = await self.connection.fetchval("SELECT now()")
                payloads = [b"%d" % number for number in range(size)]
                delays = [at - now for at in instants]
                await self.queries.enqueue(["due"] * size, payloads, [0] * size, delays)

        self._await(many(len(instants)))

    def count(self) -> int:
        return self._await(self.connection.fetchval("SELECT count(*) FROM pgqueuer"))

    def start(self) -> None:
        run = self.manager.run(**self.settings)
        self.running = asyncio.run_coroutine_threadsafe(run, self.loop)

    def close(self) -> None:
        if self.running is not None:
            self.loop.call_soon_threadsafe(self.manager.shutdown.set)
            self.running.result()
        self._await(self.connection.close())
