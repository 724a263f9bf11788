"""`engine.pings`: the jobs that run elsewhere and report in."""

import builtins

from rhythms.app.context import Context
from rhythms.reports.pings import PingStatus, ping_statuses


class PingOperations:
    """Pings are declared as sources and moved by their calls, so this only reads."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def list(self) -> builtins.list[PingStatus]:
        """Every ping, in order of name."""
        with self._context.read() as tx:
            return ping_statuses(tx)
