"""Group commit: the writes that a process's threads have ready share one transaction.

There is no thread of its own. A caller that finds nobody committing commits its write at once.
Those that arrive meanwhile wait, and the first of them then commits them all.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import Context, copy_context
from typing import Any, Protocol, TypeVar

from rhythms.model.errors import Outage
from rhythms.store.transaction import Transaction

Item = TypeVar("Item")
Result = TypeVar("Result")

# Writes a batch of items, and returns a result for each.
Operation = Callable[[Transaction, list[Item]], Sequence[Result]]


class Transactions(Protocol):
    """What the writer needs of the `Store` that owns it."""

    def write(
        self, connection: Any = None, *, shared: bool = False
    ) -> AbstractContextManager[Transaction]: ...

    def can_share_commits(self) -> bool: ...


class _Request:
    __slots__ = ("alone", "error", "item", "operation", "ready", "result")

    def __init__(self, operation: Operation[Any, Any], item: object) -> None:
        self.operation = operation
        self.item = item
        self.result: Any = None
        self.error: BaseException | None = None
        # Whether its batch was rolled back, so that its caller must write it again by itself.
        self.alone = False
        # Released when its batch is over, or when it is its caller's turn to commit.
        self.ready = threading.Lock()
        self.ready.acquire()


class Writer:
    """Commits writes in batches. No caller returns before its own write is committed."""

    def __init__(self, store: Transactions) -> None:
        self._store = store
        self._reset()

    def write(self, work: Callable[[Transaction], Result], connection: Any = None) -> Result:
        """Call `work` in a transaction. It may be called twice, if the first is rolled back."""
        result: Result = self.submit(_call_each, (copy_context(), work), connection)
        return result

    def submit(
        self, operation: Operation[Item, Result], item: Item, connection: Any = None
    ) -> Result:
        """Write `item`, in one call of `operation` with the other items that are ready for it.

        With a `connection`, it is written in the caller's own transaction.
        """
        if connection is None and self._store.can_share_commits():
            request = _Request(operation, item)
            self._take_part(request)
            if request.error is not None:
                raise request.error
            if not request.alone:
                result: Result = request.result
                return result
        with self._store.write(connection) as tx:
            return operation(tx, [item])[0]

    def _reset(self) -> None:
        # After a fork, the threads that were waiting or committing are not here.
        self._lock = threading.Lock()
        self._waiting: list[_Request] = []
        self._leader: _Request | None = None
        self._process = os.getpid()

    def _take_part(self, request: _Request) -> None:
        if self._process != os.getpid():
            self._reset()
        batch = [request]
        try:
            with self._lock:
                self._waiting.append(request)
                self._leader = self._leader or request
            if self._leader is not request:
                request.ready.acquire()
            if self._leader is request:
                with self._lock:
                    batch, self._waiting = self._waiting, []
                self._commit(batch)
        finally:
            # This also runs after a KeyboardInterrupt, which must leave no other thread waiting.
            with self._lock:
                if request in self._waiting:
                    self._waiting.remove(request)
                if self._leader is request:
                    self._leader = next(iter(self._waiting), None)
                    batch = [*batch, self._leader] if self._leader else batch
            for each in batch:
                if each is not request:
                    each.ready.release()

    def _commit(self, batch: list[_Request]) -> None:
        groups: dict[Operation[Any, Any], list[_Request]] = {}
        for each in batch:
            groups.setdefault(each.operation, []).append(each)
        in_operation = False
        try:
            with self._store.write(shared=True) as tx:
                in_operation = True
                for operation, requests in groups.items():
                    results = operation(tx, [each.item for each in requests])
                    for each, result in zip(requests, results, strict=True):
                        each.result = result
                in_operation = False
        except Exception as error:
            # One write was refused, or met a locked row. Alone, only that one fails or waits.
            alone = in_operation and (len(batch) > 1 or isinstance(error, Outage))
            for each in batch:
                each.alone, each.error = alone, None if alone else error
        except BaseException:
            unknown = Outage("the thread that was committing this write was interrupted")
            for each in batch:
                each.alone, each.error = in_operation, None if in_operation else unknown
            raise


def _call_each(
    tx: Transaction, calls: list[tuple[Context, Callable[[Transaction], Any]]]
) -> list[Any]:
    return [context.run(work, tx) for context, work in calls]
