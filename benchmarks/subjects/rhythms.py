"""The product, through its public names and with its default settings."""

from collections.abc import Sequence
from datetime import datetime

from benchmarks.subjects import Subject, daily
from benchmarks.trials.timing import handler
from rhythms import Cron, Deadline, Engine, Every, Rhythm, Signal


class Adapter(Subject):
    def __init__(self, url: str) -> None:
        self.engine = Engine(url)

        @self.engine.on("due")
        def receive(signal: Signal) -> None:
            handler(signal.payload["number"])

        self.engine.apply()

    def put(self, kind: str, number: int, at: datetime) -> None:
        if kind == "once":
            self.engine.deadlines.arm(_deadline(number, at))
        else:
            self.engine.rhythms.put(_rhythm(kind, number, at))

    def put_many(self, kind: str, instants: Sequence[datetime]) -> None:
        if kind == "once":
            self.engine.deadlines.arm_many(_deadline(*each) for each in enumerate(instants))
        else:
            self.engine.rhythms.put_many(_rhythm(kind, *each) for each in enumerate(instants))

    def count(self) -> int:
        return self.engine.rhythms.count()["active"] + self.engine.deadlines.count()

    def start(self) -> None:
        self.engine.start()

    def close(self) -> None:
        self.engine.close()


def _rhythm(kind: str, number: int, at: datetime) -> Rhythm:
    schedule = Cron(daily(at), seconds=True) if kind == "cron" else Every("1h", anchor=at)
    return Rhythm(f"thing.{number}", schedule, "due", {"number": number})


def _deadline(number: int, at: datetime) -> Deadline:
    return Deadline(f"thing.{number}", at, "due", {"number": number})
