"""One receptor's work in this process: what it has claimed, how fast it goes, and who runs it."""

import asyncio
import inspect
import logging
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from rhythms.engine.attempt import RunningAttempt, Stop
from rhythms.engine.executors.thread import Threads
from rhythms.model import outcome
from rhythms.model.clock import SECOND
from rhythms.model.delivery import Ending, Settlement
from rhythms.model.errors import Outage, RhythmsError
from rhythms.model.limits import checked_duration, storable_text
from rhythms.model.receptor import (
    EventKind,
    GiveUp,
    Interrupted,
    Receptor,
    Retry,
    Snooze,
    current_attempt,
)
from rhythms.model.results import exited_cleanly
from rhythms.model.secrets import redact
from rhythms.ops import log_lines
from rhythms.ops.settle import fence, settle, wake_after_moved
from rhythms.store.external import wrap_external
from rhythms.store.store import Store

log = logging.getLogger("rhythms")

THREADS = 8
COROUTINES = 100
LARGEST_CLAIM = 1_000
# A process claims what it can start in this many seconds.
HORIZON = 0.04
# Work that is quicker than this gains nothing from a second thread.
QUICK = 0.0002
# Quick work lets other threads run after this many deliveries.
STREAK = 16
# A claim that has not started by now goes back, for another replica or for a later look.
STALE = 3 * SECOND


class ReceptorWorker:
    """Runs one receptor's claimed deliveries, and hands their endings to `finished`."""

    def __init__(
        self,
        receptor_id: int,
        receptor: Receptor,
        store: Store,
        threads: Threads,
        finished: deque[Ending],
        wake: threading.Event,
    ) -> None:
        self.id = receptor_id
        self.pending: deque[RunningAttempt] = deque()
        self.running: set[RunningAttempt] = set()
        self._store = store
        self._threads = threads
        self._finished = finished
        self._wake = wake
        self._lock = threading.Lock()
        self._runners = 0
        self._tasks: set[asyncio.Task[None]] = set()
        # Seconds that a delivery has lately taken.
        self._average_duration: float | None = None
        self.host(receptor)

    def host(self, receptor: Receptor) -> None:
        """Run `receptor` from the next delivery on."""
        self.receptor = receptor
        self.is_async = inspect.iscoroutinefunction(receptor.handler)
        self.width = receptor.concurrency or (COROUTINES if self.is_async else THREADS)
        timeout = receptor.timeout
        self.timeout = None if timeout is None else checked_duration(timeout, "timeout") / SECOND

    @property
    def busy(self) -> bool:
        """Whether it has work under way, other than threads that are stuck."""
        with self._lock:
            return bool(self.pending) or any(not attempt.stuck for attempt in self.running)

    @property
    def free(self) -> int:
        """How many more deliveries could start this instant."""
        return self.width - len(self.running) - len(self.pending)

    def room(self) -> int:
        """How many to claim: none while it has plenty, so that claims come in batches."""
        ahead = 0
        if self._average_duration is not None and not self._is_held_up(HORIZON):
            ahead = min(
                int(self.width * HORIZON / max(self._average_duration, 1e-6)), 2 * LARGEST_CLAIM
            )
        if len(self.pending) > ahead // 2:
            return 0
        return max(min(self.free + ahead, LARGEST_CLAIM), 0)

    def take(self, attempts: Iterable[RunningAttempt]) -> None:
        """Start on newly claimed deliveries."""
        self.pending.extend(attempts)
        self.start_pending()

    def start_pending(self) -> None:
        """Put as many runners on the pending deliveries as they need."""
        if not self.pending:
            return
        if self.is_async:
            self._threads.loop().call_soon_threadsafe(self._start_tasks)
            return
        quick = (self._average_duration or 0) < QUICK and not self._is_held_up(10 * QUICK)
        with self._lock:
            wanted = 1 if quick else min(self.width, len(self.running) + len(self.pending))
            more = max(wanted - self._runners, 0)
            self._runners += more
        for _ in range(more):
            self._threads.submit(self._run_pending)

    def give_back(self, *, everything: bool) -> None:
        """Release the pending deliveries, or those of them that have waited too long."""
        now = self._store.clock.micros()
        with self._lock:
            while self.pending and (everything or abs(now - self.pending[0].claimed_at) > STALE):
                self.release(self.pending.popleft())

    def release(self, attempt: RunningAttempt) -> None:
        """Return a delivery that never started."""
        settlement = outcome.released(attempt.claim, self._store.clock.micros())
        ending = Ending(
            self.receptor.name, attempt.claim, attempt.lease, settlement, attempted=False
        )
        self._finished.append(ending)

    def attempts(self) -> list[RunningAttempt]:
        """The deliveries that are running."""
        with self._lock:
            return list(self.running)

    def _is_held_up(self, seconds: float) -> bool:
        """Whether everything that is running has been at it for longer than `seconds`."""
        began = max((attempt.began_elapsed for attempt in self.attempts()), default=None)
        return began is not None and self._store.clock.elapsed() - began > seconds

    def _next(self, *, leaving: bool) -> RunningAttempt | None:
        clock = self._store.clock
        with self._lock:
            while self.pending:
                attempt = self.pending.popleft()
                attempt.began = clock.micros()
                # After a suspend, another replica may have been given it.
                if abs(attempt.began - attempt.claimed_at) > STALE:
                    self.release(attempt)
                    self._wake.set()
                    continue
                attempt.began_elapsed = clock.elapsed()
                self.running.add(attempt)
                return attempt
            self._runners -= leaving
            return None

    def _run_pending(self) -> None:
        while (attempt := self._next(leaving=True)) is not None:
            # A loop needs the interpreter lock for a moment between statements, and would wait
            # 5 ms for it each time. Given it sooner, the database works while receptors do.
            if len(self.pending) % STREAK == STREAK - 1 and (self._average_duration or 0) < QUICK:
                time.sleep(0)
            receptor = self.receptor
            token = current_attempt.set(attempt)
            try:
                if receptor.transactional:
                    self._run_in_transaction(attempt, receptor.handler)
                    self._end(attempt, None)
                    continue
                result = _call(receptor.handler, attempt.read_signal())
                if result is not None and inspect.isawaitable(result):
                    result = self._wait_for(result)
                self._end(attempt, self._success(attempt, result))
            except BaseException as error:
                self._end(attempt, self._failure(attempt, error))
            finally:
                current_attempt.reset(token)

    def _run_in_transaction(self, attempt: RunningAttempt, handler: Callable[..., object]) -> None:
        signal = attempt.read_signal()
        with self._store.write_for_receptor() as tx:
            with self._store.database.lending(tx.db) as connection:
                result = _call(handler, signal, connection)
            if inspect.isawaitable(result):
                # An `async def` under a plain decorator shows itself only when it is called.
                if inspect.iscoroutine(result):
                    result.close()
                raise GiveUp("it is lent a blocking connection, so it cannot be async def")
            if wrap_external(tx.db.connection, tx.db.dialect) is None:
                raise GiveUp("it ended the transaction that it was lent; leave that to the engine")
            held = tx.receptors.lock([self.id], wait=True)
            ending = self._success(attempt, result)
            if fence(tx, [ending]) != [ending]:
                raise Interrupted
            settle(tx, [ending])
            wake_after_moved(tx, held, [ending])
        log_lines.outcomes([ending], tx.now)

    def _wait_for(self, awaitable: Any) -> object:
        """Finish the work of an `async def` that a plain decorator has wrapped."""
        loop = self._threads.loop()
        result = asyncio.run_coroutine_threadsafe(_awaited(awaitable), loop).result()
        if isinstance(result, SystemExit):
            raise result
        return result

    def _start_tasks(self) -> None:
        loop = asyncio.get_running_loop()
        while len(self.running) < self.width and (attempt := self._next(leaving=False)) is not None:
            task = loop.create_task(self._run_task(attempt))
            self._tasks.add(task)
            task.add_done_callback(partial(self._task_done, attempt))
            attempt.on_stop = partial(loop.call_soon_threadsafe, task.cancel)

    async def _run_task(self, attempt: RunningAttempt) -> None:
        current_attempt.set(attempt)
        try:
            if attempt.claim.payload is None:
                await asyncio.to_thread(attempt.read_signal)
            else:
                attempt.read_signal()
            awaitable: Any = self.receptor.handler(attempt.signal)
            self._end(attempt, self._success(attempt, await awaitable))
        except BaseException as error:
            clean = exited_cleanly(error)
            self._end(
                attempt, self._success(attempt, None) if clean else self._failure(attempt, error)
            )

    def _task_done(self, attempt: RunningAttempt, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if attempt in self.running:
            # A task that is cancelled before its first step never enters its own code.
            self._end(attempt, self._failure(attempt, asyncio.CancelledError()))
        self._start_tasks()

    def _success(self, attempt: RunningAttempt, result: object) -> Ending:
        settlement = outcome.succeeded(
            attempt.claim, result, attempt.began, self._store.clock.micros()
        )
        return Ending(self.receptor.name, attempt.claim, attempt.lease, settlement)

    def _failure(self, attempt: RunningAttempt, error: BaseException) -> Ending:
        receptor, now = self.receptor, self._store.clock.micros()
        stopped = isinstance(error, Interrupted | asyncio.CancelledError)
        if stopped and attempt.stop is Stop.TIMEOUT:
            error, stopped = TimeoutError(f"it ran past its timeout of {receptor.timeout}"), False
        settlement: Settlement
        event: EventKind | None
        relative = False
        if isinstance(error, Outage) and (receptor.transactional or not attempt.called):
            # Nothing of it was committed, and the fault is not the receptor's.
            once = receptor.at_most_once and attempt.called
            settlement = outcome.cut_off(
                attempt.claim, str(error), attempt.began, now, at_most_once=once
            )
            event = EventKind.CUT_OFF
        elif stopped and (
            attempt.stop is not None or isinstance(error, Interrupted) or attempt.draining
        ):
            reason = "the engine stopped before it ended"
            once = receptor.at_most_once
            settlement = outcome.cut_off(
                attempt.claim, reason, attempt.began, now, at_most_once=once
            )
            event = EventKind.CUT_OFF
        else:
            settlement = outcome.raised(receptor, attempt.claim, error, attempt.began, now)
            event = EventKind.ATTEMPT_FAILED
            if isinstance(error, Snooze):
                relative = error.relative
                # A workflow journals its own timers.
                event = None if receptor.kind == "workflow" else EventKind.SNOOZED
            elif error.__traceback__ and not isinstance(error, Retry | GiveUp | RhythmsError):
                with suppress(Exception):
                    trace = "".join(traceback.format_exception(error)).rstrip()
                    log.warning(
                        "%s raised an exception\n%s", receptor.name, storable_text(redact(trace))
                    )
        return Ending(
            receptor.name, attempt.claim, attempt.lease, settlement, event, relative=relative
        )

    def _end(self, attempt: RunningAttempt, ending: Ending | None) -> None:
        took = self._store.clock.elapsed() - attempt.began_elapsed
        self._average_duration = (
            took if self._average_duration is None else 0.8 * self._average_duration + 0.2 * took
        )
        if ending is not None:
            self._finished.append(ending)
        with self._lock:
            self.running.discard(attempt)
        # While deliveries are pending, the dispatcher comes round by itself.
        if not self.pending:
            self._wake.set()


def _call(handler: Callable[..., object], *arguments: object) -> object:
    """What `handler` returns. A script's `main` may end with `sys.exit(0)`, which is a success."""
    try:
        result = handler(*arguments)
    except SystemExit as error:
        if exited_cleanly(error):
            return None
        raise
    # A generator function under a plain decorator shows itself only when it is called.
    if result is not None and isinstance(result, GeneratorType | AsyncGeneratorType):
        raise GiveUp("it is a generator, whose body would never run; remove its yield")
    return result


async def _awaited(awaitable: Any) -> object:
    """The result of `awaitable`, or its failing exit, which would stop the loop if raised."""
    try:
        return await awaitable
    except SystemExit as error:
        return None if exited_cleanly(error) else error
