"""What a run counts: its figures, and the violations of which it must have none."""

from collections import Counter
from dataclasses import dataclass, field

TICKS_LOST = "Ticks lost"
SIGNALS_DOUBLED = "Signals doubled"
DELIVERIES_LOST = "Deliveries lost"
OVERLAPS = "Forbidden overlaps"
EARLY = "Early fires or wakes"
EFFECTS = "Transactional effects not exactly once"
REPEATED_ONCE = "`at_most_once` work repeated"
STANDSTILLS = "Standstills of due work while health was green"
CALLS_LOST = "Calls lost"
KEY_RUNNING = "Keys with two calls running"
KEY_WAITING = "Keys with two calls waiting"
LIMITS = "Limits passed"
RATES = "Rates passed"
STEPS_REPEATED = "Finished steps repeated"
WAKES_LOST = "Wakes lost"
CHILDREN_DOUBLED = "Children started twice"
EXITS = "Replicas that crashed or hung"
VIOLATIONS = (
    TICKS_LOST,
    SIGNALS_DOUBLED,
    DELIVERIES_LOST,
    OVERLAPS,
    EARLY,
    EFFECTS,
    REPEATED_ONCE,
    STANDSTILLS,
    CALLS_LOST,
    KEY_RUNNING,
    KEY_WAITING,
    LIMITS,
    RATES,
    STEPS_REPEATED,
    WAKES_LOST,
    CHILDREN_DOUBLED,
    EXITS,
)
FIGURES = (
    "Ticks",
    "Ticks coalesced or missed, by policy",
    "Deadlines",
    "Deadlines moved or cancelled",
    "Signals",
    "Deliveries",
    *(
        f"Deliveries {state}, with the reason"
        for state in ("superseded", "skipped", "cancelled", "failed")
    ),
    "Deliveries repeated",
    "Runs that slept",
    "Calls enqueued",
    "Calls that joined one with their key",
    "Runs that waited and joined",
    "Children",
    "Replicas that poison killed",
)


@dataclass
class Verdict:
    """The figures of a run, and each violation in words."""

    figures: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(FIGURES, 0)))
    faults: Counter[str] = field(default_factory=Counter)
    violations: dict[str, list[str]] = field(default_factory=lambda: {v: [] for v in VIOLATIONS})

    @property
    def passed(self) -> bool:
        return not any(self.violations.values())
