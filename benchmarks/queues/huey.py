"""Huey, with one worker thread, which is its fastest for an empty function."""

from huey import PostgresHuey, SqliteHuey

from benchmarks.queues import RESULT_TIMEOUT, Queue, echo
from benchmarks.trials.timing import handler


class Adapter(Queue):
    def __init__(self, url: str, poll: float = 0.1) -> None:
        if url.startswith("sqlite"):
            self.huey = SqliteHuey(filename=url.removeprefix("sqlite:///"), fsync=True)
        else:
            self.huey = PostgresHuey(dsn=url)
        self.note, self.echo = self.huey.task()(handler), self.huey.task()(echo)
        self.poll, self.consumer = poll, None

    def enqueue(self, number: int) -> None:
        self.note(number)

    def round_trip(self, number: int) -> int:
        return self.echo(number).get(blocking=True, timeout=RESULT_TIMEOUT, max_delay=self.poll)

    def count(self) -> int:
        return self.huey.pending_count()

    def start(self) -> None:
        self.consumer = self.huey.create_consumer(initial_delay=self.poll, max_delay=self.poll)
        self.consumer.start()

    def close(self) -> None:
        if self.consumer is not None:
            self.consumer.stop()
