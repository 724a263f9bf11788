"""What one process chooses about its part in a deployment: its queues and its executors."""

from asyncio import AbstractEventLoop
from collections.abc import Iterable
from dataclasses import dataclass

from rhythms.model.errors import InvalidInput, did_you_mean
from rhythms.model.importable import Importable
from rhythms.model.limits import checked_count
from rhythms.model.receptor import DEFAULT_QUEUE, Receptor, checked_queue

MAX_PROCESSES = 256


@dataclass(frozen=True, slots=True)
class RunOptions:
    """By default a process hosts every queue, and starts up to one child for each core."""

    queues: frozenset[str] | None = None
    processes: int | None = None
    loop: AbstractEventLoop | None = None
    # Without children, `executor="process"` runs in this process, where a test's database is.
    uses_children: bool = True
    # Whether attempts run one after another, as they must on a connection that a test has lent.
    serial: bool = False
    # A context manager that a framework needs around each call in a child.
    child_setup: Importable | None = None

    def __post_init__(self) -> None:
        if self.processes is not None:
            checked_count(self.processes, "processes", most=MAX_PROCESSES)

    def hosts(self, receptor: Receptor) -> bool:
        return self.queues is None or receptor.queue in self.queues

    def refuse_unknown_queues(self, receptors: Iterable[Receptor]) -> None:
        """A process that hosted only a misspelt queue would do nothing, and seem healthy."""
        known = sorted({DEFAULT_QUEUE, *(each.queue for each in receptors)})
        for name in sorted((self.queues or frozenset()).difference(known)):
            raise InvalidInput(
                f'no receptor is in a queue called "{name}"; the queues are {", ".join(known)}'
                f"{did_you_mean(name, known)}",
                "queues",
            )


def checked_queues(queues: str | Iterable[str] | None) -> frozenset[str] | None:
    """The names in a list, or in a text that has commas between them."""
    if queues is None:
        return None
    names = [each.strip() for each in queues.split(",")] if isinstance(queues, str) else queues
    if not (found := frozenset(map(checked_queue, names))):
        raise InvalidInput("queues is empty; name one, or leave it out to host them all", "queues")
    return found
