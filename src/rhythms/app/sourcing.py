"""An engine's sources, from its folder and from Python."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from rhythms.app.context import Context
from rhythms.deployment import Deployment
from rhythms.engine.seeding import Change
from rhythms.model.errors import Problem
from rhythms.schedule import Micros
from rhythms.store.transaction import Transaction

if TYPE_CHECKING:
    from rhythms.actions import Surroundings


class Sourcing:
    """The runtime's `Scanner`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def add(self, source: Any) -> None:
        """Take on a source that was made in Python."""

    def read(self, deployment: Deployment, surroundings: "Surroundings") -> list[Problem]:
        """Read the folder's sources, without touching the database or their data."""
        return []

    def seed(self, tx: Transaction, *, retire: bool) -> list[Change]:
        """Record the sources that were read. With `retire`, cancel the deadlines of those gone."""
        return []

    def adopt(self) -> None:
        """Scan the sources that were read from now on, since their seeding has committed."""

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def step(self) -> bool:
        return False

    def next_due(self) -> Micros | None:
        return None

    def unscanned(self) -> Collection[str]:
        return ()

    def problems(self) -> Sequence[str]:
        return ()
