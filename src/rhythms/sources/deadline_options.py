"""The base of the built-in sources: a name, and the options of the deadlines that they make."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rhythms.model.deadline import Deadline, Warn
from rhythms.model.limits import checked_name
from rhythms.schedule import Duration
from rhythms.schedule.units import MICROSECOND


@dataclass(eq=False)
class DeadlineOptions:
    """Makes deadlines that emit `signal`. `min_interval` and `warn` are as in `Deadline`."""

    name: str
    _: KW_ONLY
    signal: str
    min_interval: Duration | None = None
    warn: Warn | None = None

    def __post_init__(self) -> None:
        # Build one deadline now, so that invalid options fail here and not at each scan.
        self.deadline(checked_name(self.name), datetime.fromtimestamp(0, UTC), None)

    def deadline(
        self,
        key: str,
        at: datetime,
        payload: Mapping[str, Any] | None,
        *,
        lifetime: timedelta | None = None,
    ) -> Deadline:
        """A deadline with these options, for something valid for `lifetime` after each renewal."""
        warn = self.warn
        if warn is not None and lifetime is not None:
            # A warning as long as the lifetime would be due at every renewal.
            spans = [MICROSECOND * lead for lead in warn.leads if MICROSECOND * lead < lifetime]
            warn = Warn(spans, warn.signal) if spans else None
        return Deadline(key, at, self.signal, payload, min_interval=self.min_interval, warn=warn)
