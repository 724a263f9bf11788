"""Where receptors run. Each module here implements `engine.worker.Executor`."""

import inspect
from asyncio import AbstractEventLoop

from rhythms.engine.executors.event_loop import EventLoopExecutor
from rhythms.engine.executors.thread import ThreadExecutor
from rhythms.engine.worker import Executor
from rhythms.model.clock import Clock
from rhythms.model.receptor import Receptor


class Executors:
    """One of each kind. None starts a thread before it has work."""

    def __init__(self, clock: Clock, host_loop: AbstractEventLoop | None) -> None:
        self.threads = ThreadExecutor()
        self.event_loop = EventLoopExecutor(clock, host_loop)
        self.all: tuple[Executor, ...] = (self.threads, self.event_loop)

    def choose(self, receptor: Receptor) -> Executor:
        """The executor that runs `receptor`."""
        return self.event_loop if inspect.iscoroutinefunction(receptor.handler) else self.threads
