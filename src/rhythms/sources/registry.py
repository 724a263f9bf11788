"""A source for a program that holds its bundles in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock

from rhythms.sources.claims import CLAIM_EXPIRED, Bundle, checked_text, read_claims
from rhythms.sources.deadline_options import DeadlineOptions
from rhythms.sources.keys import digest
from rhythms.sources.source import Reading


@dataclass(eq=False)
class Registry(DeadlineOptions):
    """The claims of the bundles that are registered. Any thread may call it."""

    name: str = "registry"
    signal: str = field(default=CLAIM_EXPIRED, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        # A failed root reading stops a scan from cancelling what earlier processes registered.
        self._readings = {"": Reading.failed("")}
        self._listeners: list[Callable[[], None]] = []
        self._lock = Lock()

    def register(self, bundle: Bundle, run_id: str | None = None) -> dict[str, str]:
        """Replace the bundle of that source and run. Returns its invalid claims' faults, by id."""
        claims = read_claims(bundle, self, run_id)
        self._put(claims.reading(_place(claims.source, claims.run_id), claims.source))
        return claims.invalid

    def deregister(self, source: str, run_id: str | None = None) -> None:
        """Cancel the deadlines of the bundles of `source`, in one run or in all."""
        self._put(Reading(_place(checked_text(source, "source"), run_id)))

    def scan(self, stopping: Event) -> list[Reading]:
        with self._lock:
            return list(self._readings.values())

    def watch(self, changed: Callable[[], None], stopping: Event) -> None:
        """Call `changed` after each change, until `stopping` is set."""
        self._listeners.append(changed)
        changed()
        stopping.wait()
        self._listeners.remove(changed)

    def _put(self, reading: Reading) -> None:
        with self._lock:
            if "/" not in reading.place:
                for place in [each for each in self._readings if each.startswith(reading.place)]:
                    del self._readings[place]
            self._readings[reading.place] = reading
        for changed in tuple(self._listeners):
            changed()


def _place(source: str, run_id: str | None) -> str:
    return digest(source) if run_id is None else f"{digest(source)}/{digest(run_id)}"
