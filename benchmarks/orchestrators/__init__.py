"""The product's workflows and DBOS's behind one face. A process imports only the one it runs."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any


class Orchestrator(ABC):
    """Runs workflows in this process. Each of their steps and children calls `handler`."""

    @abstractmethod
    def start_steps(self, first: int, count: int) -> None:
        """Start a run of `count` steps, whose numbers begin at `first`."""

    @abstractmethod
    def fan_out(self, count: int) -> int:
        """Run a workflow that starts children and joins them, and return their numbers' sum."""

    @abstractmethod
    def start_waiting(self, number: int) -> None:
        """Start a run that takes a step, waits for `wake(number)`, and takes another."""

    @abstractmethod
    def wake(self, number: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def open_orchestrator(url: str, subject: str, **settings: Any) -> Orchestrator:
    return import_module(f"{__name__}.{subject}").Adapter(url, **settings)
