"""APScheduler 3, with its SQLAlchemy job store."""

import logging
from datetime import UTC, datetime
from typing import Any

from apscheduler.events import EVENT_JOB_MISSED
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from benchmarks.subjects import Subject
from benchmarks.trials.timing import handler


class Adapter(Subject):
    def __init__(self, url: str, wal: bool = False, threads: int = 10, **job_defaults: Any) -> None:
        # It would print a warning for each fire that it drops.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        store = SQLAlchemyJobStore(url.replace("postgresql:", "postgresql+psycopg2:"))
        self.ready_rate = 1_000 if url.startswith("sqlite") and not wal else 1_500
        if wal:
            with store.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        self.scheduler = BackgroundScheduler(
            jobstores={"default": store},
            executors={"default": ThreadPoolExecutor(threads)},
            job_defaults=job_defaults,
            timezone=UTC,
        )
        self.missed: list[object] = []
        self.scheduler.add_listener(self.missed.append, EVENT_JOB_MISSED)
        self.scheduler.start(paused=True)

    @property
    def given_up(self) -> int:
        return len(self.missed)

    def put(self, kind: str, number: int, at: datetime) -> None:
        if kind == "cron":
            trigger = CronTrigger(hour=at.hour, minute=at.minute, second=at.second, timezone=UTC)
        else:
            trigger = IntervalTrigger(hours=1, start_date=at, timezone=UTC)
        self.scheduler.add_job(handler, trigger, [number], id=f"thing.{number}")

    def count(self) -> int:
        return len(self.scheduler.get_jobs())

    def start(self) -> None:
        self.scheduler.resume()

    def close(self) -> None:
        self.scheduler.shutdown()
