"""DBOS. A call is a workflow of no steps, which its client puts on a queue."""

import sqlite3
from contextlib import closing

from dbos import DBOS, DBOSClient

from benchmarks.queues import Queue
from benchmarks.trials.timing import handler

CALL = {"queue_name": "bench", "workflow_name": "note"}


@DBOS.workflow(name="note")
def note(number: int) -> int:
    handler(number)
    return number


class Adapter(Queue):
    def __init__(self, url: str, poll: float = 0.01) -> None:
        if url.startswith("sqlite"):
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
        DBOS.launch()
        self.poll, self.client = poll, DBOSClient(system_database_url=url)

    def enqueue(self, number: int) -> None:
        self.client.enqueue(CALL, number)

    async def enqueue_async(self, number: int) -> None:
        await self.client.enqueue_async(CALL, number)

    def round_trip(self, number: int) -> int:
        return self.client.enqueue(CALL, number).get_result(polling_interval_sec=self.poll)

    def count(self) -> int:
        return len(self.client.list_workflows(load_input=False, load_output=False))

    def start(self) -> None:
        DBOS.register_queue("bench", polling_interval_sec=self.poll)

    def close(self) -> None:
        self.client.destroy()
        DBOS.destroy(workflow_completion_timeout_sec=5)
