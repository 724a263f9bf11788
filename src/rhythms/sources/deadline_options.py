"""What the built-in sources share: a name, and how their deadlines fire."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rhythms.model.deadline import Deadline, Warn
from rhythms.model.limits import checked_name
from rhythms.schedule import Duration
from rhythms.schedule.units import MICROSECOND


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

    def deadline(
        self,
        key: str,
        at: datetime,
        payload: Mapping[str, Any] | None,
        *,
        lifetime: timedelta | None = None,
    ) -> Deadline:
        """One of its deadlines, for a thing that is valid for `lifetime` after each renewal."""
        warn = self.warn
        if warn is not None and lifetime is not None:
            # A warning as long as the lifetime would be due at every renewal.
            spans = [MICROSECOND * lead for lead in warn.leads if MICROSECOND * lead < lifetime]
            warn = Warn(spans, warn.signal) if spans else None
        return Deadline(key, at, self.signal, payload, min_interval=self.min_interval, warn=warn)
