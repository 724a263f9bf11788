"""Huey, with its consumer's threads in this process."""

import time
from datetime import datetime
from typing import Any

from huey import PostgresHuey, SqliteHuey

from benchmarks.subjects import Subject
from benchmarks.trials.timing import handler


class Adapter(Subject):
    ready_rate = 2_000

    def __init__(self, url: str, **consumer: Any) -> None:
        if url.startswith("sqlite"):
            self.huey = SqliteHuey(filename=url.removeprefix("sqlite:///"))
        else:
            self.huey = PostgresHuey(dsn=url)
            self.ready_rate = 700
        self.task = self.huey.task()(handler)
        self.consumer = self.huey.create_consumer(**consumer)

    def put(self, kind: str, number: int, at: datetime) -> None:
        self.task.schedule((number,), eta=at)

    def count(self) -> int:
        return self.huey.pending_count()

    def start(self) -> None:
        self.consumer.start()
        # A worker first moves each task from the queue to the schedule, which is not timed.
        while self.count():
            time.sleep(0.05)

    def close(self) -> None:
        self.consumer.stop()
