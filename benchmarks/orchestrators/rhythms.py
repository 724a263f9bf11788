"""The product, through its public names and with its default settings."""

from benchmarks.orchestrators import Orchestrator
from benchmarks.trials.timing import expect, handler, wait_for
from rhythms import Engine, Receptors, Run

receptors = Receptors()


def note(number: int) -> None:
    handler(number)


@receptors.workflow()
def steps(run: Run, first: int, count: int) -> None:
    for number in range(first, first + count):
        run.step(note, number)


@receptors.task()
def child(number: int) -> int:
    handler(number)
    return number


@receptors.workflow()
def parent(run: Run, count: int) -> int:
    return sum(run.join([run.start(child, number) for number in range(count)]))


@receptors.workflow()
def waiter(run: Run, number: int) -> None:
    run.step(note, number)
    run.wait_for("go", match={"number": number})
    run.step(note, number)


class Adapter(Orchestrator):
    def __init__(self, url: str, waiting: int = 0) -> None:
        """It begins with `waiting` runs asleep, each for a value that never comes."""
        self.engine = Engine(url)
        self.engine.include(receptors)
        self.engine.start()
        if waiting:
            waiter.enqueue_many((number,) for number in range(-waiting, 0))
            wait_for(self._sleeping, waiting, interval=0.5)
            expect("waiting runs", self._sleeping(), waiting)

    def _sleeping(self) -> int:
        return self.engine.deliveries.count().get("sleeping", 0)

    def start_steps(self, first: int, count: int) -> None:
        steps.enqueue(first, count)

    def fan_out(self, count: int) -> int:
        return parent.enqueue(count).result()

    def start_waiting(self, number: int) -> None:
        waiter.enqueue(number)

    def wake(self, number: int) -> None:
        self.engine.emit("go", {"number": number})

    def close(self) -> None:
        self.engine.close()
