"""The base of schedules that are another way to write an existing one."""

from rhythms.schedule.base import Pattern, Schedule
from rhythms.schedule.units import Micros, Wall


class Alias(Schedule):
    """Keeps what the user wrote, and delegates evaluation to `equivalent`."""

    equivalent: Schedule

    def next_micros(self, after: Micros) -> Micros | None:
        return self.equivalent.next_micros(after)

    def previous_micros(self, before: Micros) -> Micros | None:
        return self.equivalent.previous_micros(before)

    def count_micros(self, after: Micros, until: Micros) -> int:
        return self.equivalent.count_micros(after, until)

    def pattern(self, low: Micros, high: Micros, origin: Micros) -> Pattern:
        return self.equivalent.pattern(low, high, origin)

    def skipped_wall(self, tick: Micros) -> Wall | None:
        return self.equivalent.skipped_wall(tick)

    def in_words(self) -> str:
        return self.equivalent.in_words()
