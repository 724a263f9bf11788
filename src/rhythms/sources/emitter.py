"""What the built-in sources share: a name, and how their deadlines fire."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any

from rhythms.model.deadline import Deadline, Warn
from rhythms.model.limits import checked_name
from rhythms.schedule import Duration


@dataclass(eq=False)
class Emitter:
    """Its deadlines emit `signal`, with `min_interval` and `warn` as a `Deadline` has them."""

    name: str
    _: KW_ONLY
    signal: str
    min_interval: Duration | None = None
    warn: Warn | None = None

    def __post_init__(self) -> None:
        # Options that no deadline would take are refused now, and not at each scan.
        self.deadline(checked_name(self.name), datetime.fromtimestamp(0, UTC), None)

    def deadline(self, key: str, at: datetime, payload: Mapping[str, Any] | None) -> Deadline:
        """One of its deadlines."""
        return Deadline(
            key, at, self.signal, payload, min_interval=self.min_interval, warn=self.warn
        )
