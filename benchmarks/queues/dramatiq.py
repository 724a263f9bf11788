"""Dramatiq on Redis, with one worker thread, which is its fastest for an empty function."""

from dramatiq import Worker, actor
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.queues import RESULT_TIMEOUT, Queue, echo, loopback_redis
from benchmarks.trials.timing import handler


class Adapter(Queue):
    def __init__(self, url: str, poll: float = 0.1) -> None:
        self.broker = RedisBroker(url=loopback_redis(url))
        self.results = RedisBackend(url=url)
        self.broker.add_middleware(Results(backend=self.results))
        self.note = actor(handler, broker=self.broker)
        self.echo = actor(echo, broker=self.broker, store_results=True)
        self.worker = Worker(self.broker, worker_threads=1, worker_timeout=round(poll * 1e3))
        self.worker.queue_prefetch = 100

    def enqueue(self, number: int) -> None:
        self.note.send(number)

    def round_trip(self, number: int) -> int:
        message = self.echo.send(number)
        return self.results.get_result(message, block=True, timeout=RESULT_TIMEOUT * 1_000)

    def count(self) -> int:
        return self.broker.client.llen("dramatiq:default")

    def start(self) -> None:
        self.worker.start()

    def close(self) -> None:
        self.worker.stop()
