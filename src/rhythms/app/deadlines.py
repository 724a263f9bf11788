"""`engine.deadlines`: keyed, one-time wake-ups."""

import builtins
from collections.abc import Iterable
from typing import Any

from rhythms.app.context import Context, page_size
from rhythms.app.statuses import DeadlineStatus
from rhythms.engine.arming import arm, cancel_deadlines
from rhythms.model.deadline import Deadline
from rhythms.model.errors import NotFound
from rhythms.model.limits import checked_name


class DeadlineOperations:
    """A write takes `connection=` to commit or roll back with the caller's own transaction."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def arm(self, deadline: Deadline, *, connection: Any = None) -> None:
        """Replace the key's pending deadline. An instant that has already fired does nothing."""
        self.arm_many((deadline,), connection=connection)

    def arm_many(self, deadlines: Iterable[Deadline], *, connection: Any = None) -> None:
        """`arm` each, all in one transaction."""
        given = tuple(deadlines)
        with self._context.write(connection) as tx:
            arm(tx, given)

    def cancel(self, key: str, *, connection: Any = None) -> bool:
        """Cancel the deadline and its waiting deliveries, and say whether it was pending."""
        checked_name(key, "key")
        with self._context.write(connection) as tx:
            return bool(cancel_deadlines(tx, [key]))

    def get(self, key: str) -> DeadlineStatus:
        """The deadline of that key, or `NotFound`."""
        with self._context.read() as tx:
            row = tx.deadlines.get(checked_name(key, "key"))
        if row is None:
            raise NotFound(f'no deadline has the key "{key}"')
        return DeadlineStatus.of(row)

    def list(
        self,
        prefix: str | None = None,
        limit: int = 100,
        after: str | None = None,
        *,
        pending: bool = True,
    ) -> builtins.list[DeadlineStatus]:
        """A page of deadlines in order of key: the `pending` ones, or the fired too."""
        with self._context.read() as tx:
            rows = tx.deadlines.page(page_size(limit), after, prefix or None, pending=pending)
        return [DeadlineStatus.of(row) for row in rows]

    def upcoming(self, limit: int = 10) -> builtins.list[DeadlineStatus]:
        """The deadlines that are due soonest."""
        with self._context.read() as tx:
            return [DeadlineStatus.of(row) for row in tx.deadlines.upcoming(page_size(limit))]

    def count(self) -> int:
        """How many deadlines are pending."""
        with self._context.read() as tx:
            return tx.deadlines.count_pending()
