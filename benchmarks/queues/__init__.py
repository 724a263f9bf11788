"""The product and other task queues behind one face. A process imports only the one it runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

# Seconds after which a result counts as lost.
RESULT_TIMEOUT = 60


class Queue(ABC):
    """Has two tasks: one calls `handler` with a number, and the other returns its number."""

    @abstractmethod
    def enqueue(self, number: int) -> None:
        """Store one call of the handler, with a commit of its own."""

    async def enqueue_async(self, number: int) -> None:
        await asyncio.to_thread(self.enqueue, number)

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self.enqueue(number)

    def enqueue_many(self, numbers: range) -> None:
        """Store them in the fastest way that it has."""
        self.enqueue_each(numbers)

    def enqueue_from_threads(self, shares: Sequence[range]) -> None:
        with ThreadPoolExecutor(len(shares)) as threads:
            list(threads.map(self.enqueue_each, shares))

    def enqueue_from_coroutines(self, shares: Sequence[range]) -> None:
        asyncio.run(self._gather(shares))

    async def _gather(self, shares: Sequence[range]) -> None:
        async def each(numbers: range) -> None:
            for number in numbers:
                await self.enqueue_async(number)

        await asyncio.gather(*map(each, shares))

    @abstractmethod
    def round_trip(self, number: int) -> int:
        """Enqueue the task that returns its number, and wait for the result."""

    @abstractmethod
    def count(self) -> int:
        """How many calls are stored."""

    @abstractmethod
    def start(self) -> None:
        """Run a worker in the background."""

    @abstractmethod
    def close(self) -> None: ...


def open_queue(url: str, subject: str, **settings: Any) -> Queue:
    return import_module(f"{__name__}.{subject}").Adapter(url, **settings)


def echo(number: int) -> int:
    return number


def loopback_redis(url: str) -> str:
    """Given an address that it cannot use, a client would fall back to one of its own."""
    if not url.startswith("redis://127.0.0.1:"):
        raise ValueError(f"{url} is not the benchmark's own Redis")
    return url
