"""Django's connections, which belong to a thread: lending them, and tidying up after a receptor."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from functools import wraps
from typing import Any, ClassVar

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.db import connections

from rhythms.model.attempt import active_attempt


class Loan:
    """One thread's connections, which other threads use in turn while it waits for them.

    That is how a receptor sees what a `TestCase` has written and will never commit.
    """

    # A loan is either to every thread, or only to those that work for one request.
    to_all: ClassVar["Loan | None"] = None
    to_request: ClassVar[ContextVar["Loan | None"]] = ContextVar("rhythms_loan", default=None)

    def __init__(self) -> None:
        self._connections = connections.all()
        self._lock = threading.RLock()

    @classmethod
    def current(cls) -> "Loan | None":
        return cls.to_request.get() or cls.to_all

    @classmethod
    @contextmanager
    def made(cls, *, to_all: bool) -> Iterator[None]:
        """Lend this thread's connections to every thread, or to those that share its context."""
        if cls.current() is not None:
            yield
            return
        loan = cls()
        with ExitStack() as stack:
            for each in loan._connections:
                each.inc_thread_sharing()
                stack.callback(each.dec_thread_sharing)
            if to_all:
                cls.to_all = loan
                stack.callback(setattr, cls, "to_all", None)
            else:
                stack.callback(cls.to_request.reset, cls.to_request.set(loan))
            yield

    @classmethod
    @contextmanager
    def taken(cls) -> Iterator[None]:
        """Make the connections that are on loan, if any are, this thread's."""
        loan = cls.current()
        if loan is None:
            yield
            return
        with loan._lock:
            own = connections.all()
            try:
                for each in loan._connections:
                    connections[each.alias] = each
                yield
            finally:
                for each in own:
                    connections[each.alias] = each


@contextmanager
def tidy_connections() -> Iterator[None]:
    """Treat the block as Django treats a request: drop broken and old connections around it."""
    if Loan.current() is not None:
        with Loan.taken():
            yield
        return
    _close_old()
    try:
        yield
    finally:
        _close_old()


@contextmanager
def django_in_child() -> Iterator[None]:
    """What a child process needs around a call: the project's apps, and tidy connections."""
    if not apps.ready:
        django.setup()
    with tidy_connections():
        yield


def tidied(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A receptor's function, run with `tidy_connections`."""
    if not inspect.iscoroutinefunction(handler):
        return tidy_connections()(handler)

    async def on_a_thread_of_its_own(*arguments: Any) -> Any:
        stack = ExitStack()
        async with ThreadSensitiveContext():
            try:
                # The thread ends with the delivery, so no connection of its own may stay open.
                stack.callback(connections.close_all)
                await sync_to_async(lambda: stack.enter_context(Loan.taken()))()
                return await handler(*arguments)
            finally:
                await sync_to_async(stack.close)()

    @wraps(handler)
    async def run(*arguments: Any) -> Any:
        # An inherited context could send its queries to a thread that is waiting for it.
        context = Context()
        context.run(active_attempt.set, active_attempt.get())
        return await asyncio.create_task(on_a_thread_of_its_own(*arguments), context=context)

    return run


def _close_old() -> None:
    for each in connections.all(initialized_only=True):
        # A transactional receptor starts inside the transaction that will settle it.
        if not each.in_atomic_block:
            each.close_if_unusable_or_obsolete()
