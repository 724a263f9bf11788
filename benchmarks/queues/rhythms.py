"""The product, through its public names and with its default settings."""

from contextlib import closing

from benchmarks.queues import RESULT_TIMEOUT, Queue, echo
from benchmarks.trials.timing import handler
from rhythms import Engine
from tests.support.sql import connect


def note(number: int) -> None:
    handler(number)


class Adapter(Queue):
    def __init__(self, url: str) -> None:
        self.url, self.engine = url, Engine(url)
        self.note, self.echo = self.engine.task()(note), self.engine.task()(echo)
        self.engine.apply()

    def enqueue(self, number: int) -> None:
        self.note.enqueue(number)

    async def enqueue_async(self, number: int) -> None:
        await self.note.aio.enqueue(number)

    def enqueue_many(self, numbers: range) -> None:
        self.note.enqueue_many((number,) for number in numbers)

    def round_trip(self, number: int) -> int:
        return self.echo.enqueue(number).result(RESULT_TIMEOUT)

    def count(self) -> int:
        with closing(connect(self.url)) as connection:
            return connection.execute("SELECT count(*) FROM rhythms_deliveries").fetchone()[0]

    def start(self) -> None:
        self.engine.start()

    def close(self) -> None:
        self.engine.close()
