"""`celery`: sends a task to Celery's workers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from typing import Annotated, Any
from uuid import UUID

from pydantic import BeforeValidator, Field

from rhythms.actions.action import (
    BLOCKING_GRACE,
    NETWORK_TIMEOUT,
    ActionFailed,
    Context,
    NetworkAction,
    Result,
    import_extra,
)
from rhythms.actions.fields import Json, Setting
from rhythms.actions.imports import import_object, reference
from rhythms.actions.keys import Fault


def task_id(signal_id: str, sender: str) -> str:
    """The id of the task that `sender` sends for a signal: the same on every attempt."""
    return str(UUID(bytes=blake2b(f"{signal_id}\0{sender}".encode(), digest_size=16).digest()))


def send_task(
    app: Any,
    task: str,
    signal_id: str,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    sender: str | None = None,
    broker: str | None = None,
    options: Mapping[str, Any] | None = None,
    timeout: float | None = NETWORK_TIMEOUT,
) -> str:
    """Send `task` through the Celery `app`, and return its id.

    `sender` tells apart two sendings of one task for one signal. `broker` wins over the app's, and
    over Celery's environment variables. `options` are those of `apply_async`. If no broker answers
    it raises at once, as waiting for one is the engine's job.
    """
    identity = task_id(signal_id, sender or task)
    # A task that the app knows keeps the queue, limits and other options of its decorator.
    signature = app.signature(task, args=tuple(args), kwargs=dict(kwargs or {}))
    with app.connection_for_write(broker, connect_timeout=timeout) as connection:
        if not app.conf.task_always_eager:
            _connect(connection, timeout)
        signature.apply_async(
            **{**(options or {}), "task_id": identity, "connection": connection, "retry": False}
        )
    return identity


def _connect(connection: Any, timeout: float | None) -> None:
    """Connect to the first broker of a failover list that answers, trying each once."""
    from kombu.exceptions import OperationalError

    if connection.transport.driver_type == "redis":
        # This transport ignores `connect_timeout`, and would wait for a silent server for ever.
        for option in ("socket_connect_timeout", "socket_timeout"):
            connection.transport_options.setdefault(option, timeout)
    # An empty entry, as after a final semicolon, would stand for localhost.
    for alternate in filter(None, connection.alt[1:]):
        try:
            connection.ensure_connection(max_retries=0)
        except OperationalError:
            connection.switch(alternate)
        else:
            return
    connection.ensure_connection(max_retries=0)


class Celery(NetworkAction):
    """Send a task, without waiting for its result. The output is the task's id."""

    task: Setting
    """The task's name."""
    app: Annotated[str, BeforeValidator(reference)] | None = None
    """The Celery app, as "module:name", whose settings and routes apply."""
    broker: Setting | None = None
    """The broker's URL, instead of an app."""
    args: tuple[Json, ...] = ()
    """The task's positional arguments."""
    kwargs: dict[str, Json] = Field(default={})
    """The task's keyword arguments."""
    queue: Setting | None = None
    """The queue, instead of the one that the task is routed to."""
    options: dict[str, Json] = Field(default={})
    """Other options of `apply_async`, such as priority, expires and headers."""

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        if ("app" in keys) == ("broker" in keys):
            yield Fault((), 'needs either app, as in "tasks:app", or broker, as in ${BROKER_URL}')

    def perform(self, context: Context) -> Result:
        celery = import_extra("celery", "celery")
        with ExitStack() as stack:
            broker = None
            if self.app is not None:
                app = import_object(self.app, context.workspace.folder)
            else:
                broker = _checked_broker(context.text(self.broker or ""))
                app = stack.enter_context(celery.Celery(broker=broker, set_as_current=False))
                # Otherwise Celery would connect to CELERY_RESULT_BACKEND, which is another app's.
                app.backend_cls = "disabled"
            queue = {"queue": context.text(self.queue)} if self.queue else {}
            stack.enter_context(context.time_limit(grace=BLOCKING_GRACE))
            try:
                return Result(
                    send_task(
                        app,
                        context.text(self.task),
                        context.attempt.signal.id,
                        context.json(self.args),
                        context.json(self.kwargs),
                        sender=context.id,
                        broker=broker,
                        options=context.json(self.options) | queue,
                        timeout=context.timeout,
                    )
                )
            except celery.exceptions.OperationalError as error:
                raise ActionFailed(f"the broker cannot be reached: {error}") from None


def _checked_broker(url: str) -> str:
    # Celery takes anything else for an AMQP host, and nothing at all for one on localhost.
    if "://" not in url.partition(";")[0]:
        raise ActionFailed('broker must be a URL, such as "redis://host:6379/0"', permanent=True)
    return url
