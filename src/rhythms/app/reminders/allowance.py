"""What one agent is allowed: its signals, its quota and its shortest interval."""

import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import islice, pairwise

from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_count, checked_duration, checked_name
from rhythms.model.routing import matches
from rhythms.schedule import Duration, Micros, Schedule, format_duration
from rhythms.schedule.units import LAST

DEFAULT_SIGNAL = "agent.reminder"
LARGEST_QUOTA = 1_000
LONGEST_KEY = 100
# More than a day of the densest cron expression, so that every gap in its pattern is seen.
TICKS_CHECKED = 1_500


class Allowance:
    """The limits that whoever runs the server has set for `agent`."""

    def __init__(
        self,
        agent: str = "default",
        signals: Sequence[str] = (),
        quota: int = 100,
        shortest_interval: Duration = "1m",
    ) -> None:
        # With a colon in it, one agent's name could reach into another's keys.
        if not re.fullmatch(r"[\w.@-]{1,64}", agent):
            raise InvalidInput(
                f"agent must be 1 to 64 letters, digits or any of _ . @ -, not {agent!r}", "agent"
            )
        self.agent = agent
        self.prefix = f"agent:{agent}:"
        given = [signals] if isinstance(signals, str) else signals
        self.signals = (DEFAULT_SIGNAL, *(checked_name(each, "signals") for each in given))
        self.quota = checked_count(quota, "quota", most=LARGEST_QUOTA)
        self.shortest = timedelta(
            microseconds=checked_duration(shortest_interval, "shortest_interval")
        )

    def rhythm_name(self, key: str) -> str:
        """The rhythm that is the agent's reminder of that key."""
        if len(key) > LONGEST_KEY:
            raise InvalidInput(f"key has {len(key)} characters; the limit is {LONGEST_KEY}", "key")
        return self.prefix + checked_name(key, "key")

    def check_signal(self, signal: str) -> None:
        """Refuse a signal that is not allowed. No pattern allows the engine's own."""
        checked_name(signal, "signal")
        if signal.startswith("rhythms.") or not any(matches(p, signal) for p in self.signals):
            raise InvalidInput(
                f'you may not emit "{signal}"; allowed: {", ".join(self.signals)}', "signal"
            )

    def check_pace(self, schedule: Schedule, now: Micros) -> None:
        """Refuse a schedule with ticks that are closer together than the shortest interval."""
        ticks = islice(schedule.ticks(now, LAST), TICKS_CHECKED)
        for earlier, later in pairwise(ticks):
            if (gap := timedelta(microseconds=later - earlier)) < self.shortest:
                raise InvalidInput(
                    f"that would fire twice in {format_duration(gap)}; "
                    f"the shortest interval is {format_duration(self.shortest)}"
                )
