"""Entrainment: how a rhythm's phase drifts toward the time of day at which a signal arrives."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from rhythms.model.clock import SECOND
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_duration, checked_name
from rhythms.schedule import (
    Duration,
    Micros,
    Period,
    Schedule,
    ScheduleError,
    format_time_of_day,
    parse_time_of_day,
)
from rhythms.schedule.offsets import zone_table
from rhythms.schedule.times import format_weekdays, parse_weekdays

DAY = 86_400
# Under half of the shortest day, so that a shifted tick cannot be taken for another day's.
WIDEST_WINDOW = 11 * 3_600


@dataclass(frozen=True, slots=True)
class Cue:
    """Each cycle's first `signal` pulls the phase `gain` of the way to its time plus `offset`.

    One cue moves it by at most `max_shift`, and none moves it out of `earliest` to `latest`.
    """

    signal: str
    _: KW_ONLY
    earliest: str
    latest: str
    offset: Duration = 0
    gain: float = 0.3
    max_shift: Duration = "20m"

    def __post_init__(self) -> None:
        checked_name(self.signal, "entrainment.signal")
        if (
            isinstance(self.gain, bool)
            or not isinstance(self.gain, int | float)
            or not 0 < self.gain <= 1
        ):
            raise _fault("gain", f"must be above 0 and at most 1, not {self.gain!r}")
        if abs(self._offset) >= DAY * SECOND // 2:
            raise _fault("offset", "must be less than 12 hours either way")
        if self.largest_step < SECOND:
            raise _fault("max_shift", "must be at least a second")
        if not 0 < self._window[1] <= WIDEST_WINDOW:
            raise _fault("latest", "must come after earliest, by at most 11 hours")

    @property
    def largest_step(self) -> int:
        """`max_shift` in microseconds."""
        return checked_duration(self.max_shift, "entrainment.max_shift")

    def check(self, schedule: Schedule) -> None:
        """Refuse a schedule that this cue cannot entrain."""
        if not isinstance(schedule, Period) or schedule.period not in ("daily", "weekly"):
            raise InvalidInput("entrainment needs period: daily or period: weekly", "entrainment")
        if self._bounds(schedule)[1] < 0:
            raise InvalidInput(
                f"the phase {schedule.phase} lies outside the entrainment's {self.earliest} to "
                f"{self.latest}; move one of them",
                "entrainment",
            )

    def clamp(self, schedule: Schedule, shift: int) -> int:
        """The nearest shift to `shift`, in seconds, that keeps the phase inside the window."""
        lowest, highest = self._bounds(schedule)
        return min(max(shift, lowest), highest)

    def is_first(self, schedule: Schedule, previous: Micros | None, now: Micros) -> bool:
        """Whether a cue at `now` is its cycle's first. A cue belongs to the tick nearest to it."""
        if previous is None:
            return True
        cycles = (
            nearest_tick(schedule, previous + self._offset),
            nearest_tick(schedule, now + self._offset),
        )
        return cycles[0] < cycles[1]

    def pulled(self, schedule: Schedule, shift: int, now: Micros) -> int:
        """The shift after a cue at `now`. The pull takes the short way round the clock."""
        target = (zone_table(schedule.timezone).wall_at(now) + self._offset) // SECOND
        distance = (target - _parts(schedule)[1] - shift + DAY // 2) % DAY - DAY // 2
        most = self.largest_step // SECOND
        return self.clamp(schedule, shift + min(max(round(self.gain * distance), -most), most))

    def to_json(self) -> dict[str, Any]:
        """The cue in a canonical form, which `Cue(**…)` reads back."""
        start, width = self._window
        return {
            "signal": self.signal,
            "earliest": format_time_of_day(start),
            "latest": format_time_of_day((start + width) % DAY),
            "offset": self._offset / SECOND,
            "gain": self.gain,
            "max_shift": self.largest_step / SECOND,
        }

    @property
    def _offset(self) -> int:
        return checked_duration(self.offset, "entrainment.offset", signed=True)

    @property
    def _window(self) -> tuple[int, int]:
        """The start of `earliest` to `latest`, and its length, in seconds. It may span midnight."""
        times = []
        for name in ("earliest", "latest"):
            try:
                times.append(parse_time_of_day(getattr(self, name)))
            except ScheduleError as error:
                raise InvalidInput(f"entrainment.{name}: {error}", f"entrainment.{name}") from None
        return times[0], (times[1] - times[0]) % DAY

    def _bounds(self, schedule: Schedule) -> tuple[int, int]:
        start, width = self._window
        lowest = -((_parts(schedule)[1] - start) % DAY)
        return lowest, lowest + width


def shift_phase(schedule: Schedule, shift: int) -> Schedule:
    """A daily or weekly period, `shift` seconds later on the clock."""
    if not shift:
        return schedule
    days, time = _parts(schedule)
    carry, time = divmod(time + shift, DAY)
    if days:
        days = format_weekdays({(day + carry) % 7 for day in parse_weekdays(days)})
    return schedule.with_phase(f"{days} {format_time_of_day(time)}".strip())


def nearest_tick(schedule: Schedule, instant: Micros) -> Micros:
    """The tick that is closest to `instant`, on either side."""
    around = schedule.previous_micros(instant + 1), schedule.next_micros(instant)
    return min((tick for tick in around if tick is not None), key=lambda tick: abs(tick - instant))


def _parts(schedule: Schedule) -> tuple[str, int]:
    assert isinstance(schedule, Period)
    days, _, time = (schedule.phase or "").rpartition(" ")
    return days, parse_time_of_day(time)


def _fault(name: str, complaint: str) -> InvalidInput:
    return InvalidInput(f"entrainment.{name} {complaint}", f"entrainment.{name}")
