"""DBOS, with its stored schedules."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from typing import Any

from dbos import DBOS

from benchmarks.subjects import Subject, daily
from benchmarks.trials.timing import handler, lead


@DBOS.workflow()
def receive(_: datetime, number: int) -> None:
    handler(number)


class Adapter(Subject):
    start_up = 2.0
    ready_rate = 900

    def __init__(self, url: str, wal: bool = False, threads: int | None = None, **queue: Any):
        if wal:
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        config = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
        DBOS(config=config | ({"max_executor_threads": threads} if threads else {}))
        DBOS.launch()
        self.queue = DBOS.register_queue("bench", **queue).name if queue else None

    def _schedule(self, number: int, at: datetime) -> dict[str, Any]:
        return {
            "schedule_name": f"thing.{number}",
            "workflow_fn": receive,
            "schedule": daily(at),
            "context": number,
            "queue_name": self.queue,
        }

    def put(self, kind: str, number: int, at: datetime) -> None:
        DBOS.create_schedule(**self._schedule(number, at))

    def put_many(self, kind: str, instants: Sequence[datetime]) -> None:
        DBOS.apply_schedules([self._schedule(*each) for each in enumerate(instants)])

    def count(self) -> int:
        return len(DBOS.list_schedules())

    def start(self) -> None:
        # It is running already. In its first minute it looks for new schedules once a second.
        time.sleep(lead(1.2 + self.count() / 5_000))

    def close(self) -> None:
        DBOS.destroy(workflow_completion_timeout_sec=5)
