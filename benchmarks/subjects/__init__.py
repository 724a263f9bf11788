"""The product and its peers behind one face. A process imports only the one that it runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from typing import Any


class Subject(ABC):
    """Stores numbered things, and calls `handler` with a thing's number when it is due.

    A thing's kind is "cron" (daily, to the second), "interval" (hourly from its instant) or "once".
    """

    # Cautious guesses, which only place the due instant: seconds to start, and things a second.
    start_up = 0.4
    ready_rate = 10_000
    # How many fires it has said that it will not run.
    given_up = 0

    @abstractmethod
    def put(self, kind: str, number: int, at: datetime) -> None: ...

    def put_each(self, kind: str, instants: Sequence[datetime]) -> None:
        for number, at in enumerate(instants):
            self.put(kind, number, at)

    def put_many(self, kind: str, instants: Sequence[datetime]) -> None:
        """Store them in the fastest way that it has."""
        self.put_each(kind, instants)

    @abstractmethod
    def count(self) -> int:
        """How many things are stored."""

    @abstractmethod
    def start(self) -> None:
        """Run in the background, and return once it is ready to fire."""

    @abstractmethod
    def close(self) -> None: ...


def open_subject(url: str, subject: str, **settings: Any) -> Subject:
    return import_module(f"{__name__}.{subject}").Adapter(url, **settings)


def daily(at: datetime) -> str:
    """A cron expression with seconds first."""
    return f"{at.second} {at.minute} {at.hour} * * *"
