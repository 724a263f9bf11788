"""Where receptors run: on threads, on an event loop, or in child processes."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rhythms.engine.attempt import RunningAttempt
from rhythms.engine.executors.event_loop import EventLoopExecutor
from rhythms.engine.executors.process import ProcessExecutor
from rhythms.engine.executors.serial import SerialExecutor
from rhythms.engine.executors.thread import ThreadExecutor
from rhythms.engine.options import RunOptions
from rhythms.engine.worker import Executor
from rhythms.model.attempt import CallInChild
from rhythms.model.clock import Clock
from rhythms.model.receptor import Receptor


class Executors:
    """One of each kind. None starts a thread or a process before it has work."""

    def __init__(self, clock: Clock, options: RunOptions) -> None:
        self.threads = ThreadExecutor()
        self.event_loop = EventLoopExecutor(clock, options.loop)
        self.processes = ProcessExecutor(clock, options.processes, options.child_setup)
        self.all: tuple[Executor, ...] = (self.threads, self.event_loop, self.processes)
        self._uses_children = options.uses_children
        self._serial = options.serial

    def choose(self, receptor: Receptor) -> Executor:
        """The executor that runs `receptor`."""
        if receptor.executor == "process" and self._uses_children:
            return self.processes
        is_async = inspect.iscoroutinefunction(receptor.handler)
        executor: Executor = self.event_loop if is_async else self.threads
        return SerialExecutor(executor) if self._serial else executor

    @contextmanager
    def borrow_child(self, attempt: RunningAttempt) -> Iterator[CallInChild | None]:
        """See `EngineAttempt.borrow_child`."""
        if not self._uses_children:
            yield None
            return
        with self.processes.pool.borrow(attempt) as child:
            yield partial(child.call, attempt=attempt)
