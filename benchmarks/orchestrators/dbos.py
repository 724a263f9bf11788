"""DBOS, through `start_workflow`, which is quicker than its queues."""

import sqlite3
from contextlib import closing

from dbos import DBOS

from benchmarks.orchestrators import Orchestrator
from benchmarks.trials.timing import handler


@DBOS.step()
def note(number: int) -> None:
    handler(number)


@DBOS.workflow()
def steps(first: int, count: int) -> None:
    for number in range(first, first + count):
        note(number)


@DBOS.workflow()
def child(number: int) -> int:
    handler(number)
    return number


@DBOS.workflow()
def parent(count: int) -> int:
    handles = [DBOS.start_workflow(child, number) for number in range(count)]
    return sum(each.get_result() for each in handles)


@DBOS.workflow()
def waiter(number: int) -> None:
    note(number)
    DBOS.recv("go")
    note(number)


class Adapter(Orchestrator):
    def __init__(self, url: str, threads: int | None = None, poll: float | None = None) -> None:
        if url.startswith("sqlite"):
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
        config = {"name": "bench", "system_database_url": url, "log_level": "ERROR"}
        tuning = {
            "max_executor_threads": threads,
            "notification_listener_polling_interval_sec": poll,
        }
        DBOS(config=config | {key: value for key, value in tuning.items() if value})
        DBOS.launch()
        self.waiting: dict[int, str] = {}

    def start_steps(self, first: int, count: int) -> None:
        DBOS.start_workflow(steps, first, count)

    def fan_out(self, count: int) -> int:
        return DBOS.start_workflow(parent, count).get_result()

    def start_waiting(self, number: int) -> None:
        self.waiting[number] = DBOS.start_workflow(waiter, number).workflow_id

    def wake(self, number: int) -> None:
        DBOS.send(self.waiting[number], None, "go")

    def close(self) -> None:
        DBOS.destroy(workflow_completion_timeout_sec=5)
