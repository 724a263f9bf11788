"""Lays out the plots of a rhythm's latest fires: lateness, duration, and the drift of its phase."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, floor, log
from statistics import median
from typing import NamedTuple

from rhythms.model.signal import Cause
from rhythms.reports.statuses import RhythmStatus
from rhythms.schedule import RunRecord, format_time_of_day
from rhythms.web.pages.markers import Kind, Marker, kind_of
from rhythms.web.pages.view import View, length

DAY = 86_400
# Round lengths of time, in seconds.
_STEPS = (
    *(digit / scale for scale in (1_000, 100, 10, 1) for digit in (1, 2, 5)),
    *(10, 20, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600, 43_200),
    *(DAY * days for days in (1, 2, 7, 30, 100, 1_000, 10_000, 10_000_000)),
)
_DECADES = (0.001, 1, 60, 3_600, DAY, 100 * DAY, 10_000_000 * DAY)
# A range that is wider than this many times its median gets a logarithmic scale.
LINEAR_RANGE = 30


class Point(NamedTuple):
    at: datetime
    seconds: float
    kind: Kind


class Gridline(NamedTuple):
    y: float
    text: str


@dataclass(frozen=True, slots=True)
class Plot:
    """Fires are evenly spaced, oldest first. In a `joined` plot, a line connects the markers."""

    title: str
    summary: str
    markers: list[Marker]
    gridlines: list[Gridline]
    first: datetime
    last: datetime
    joined: bool = False


def plots(view: View, rhythm: RhythmStatus, records: Sequence[RunRecord]) -> list[Plot]:
    """The plots for which `records`, newest first, have data."""
    fires = [(each, kind_of(each)) for each in reversed(records) if each.signal_id]
    ticks = [(each, kind) for each, kind in fires if each.cause == Cause.TICK]
    late = [
        Point(r.intended_at, (r.actual_at - r.intended_at).total_seconds(), k) for r, k in ticks
    ]
    took = [
        Point(each.intended_at, each.duration.total_seconds(), kind)
        for each, kind in fires
        if each.duration is not None
    ]
    lengths = {"Lateness, with jitter" if rhythm.jitter else "Lateness": late, "Duration": took}
    found = [
        _duration_plot(view, rhythm, title, points) for title, points in lengths.items() if points
    ]
    if late and (rhythm.entrainment or _follows_the_sun(rhythm)):
        found.append(_drift_plot(view, rhythm, late))
    return found


def _follows_the_sun(rhythm: RhythmStatus) -> bool:
    keys = rhythm.schedule.to_json() if rhythm.schedule else None
    while keys is not None and keys["kind"] != "sun":
        keys = keys.get("schedule")
    return keys is not None


def _duration_plot(view: View, rhythm: RhythmStatus, title: str, points: list[Point]) -> Plot:
    def words(seconds: float) -> str:
        return length(timedelta(seconds=seconds)) if seconds else "0"

    values = [each.seconds for each in points]
    middle, most, least = median(values), max(values), _DECADES[0]
    summary = f"median {words(middle)}, longest {words(most)}"
    if most <= LINEAR_RANGE * max(middle, least):
        return _plot(view, rhythm, title, summary, points, _gridlines(0, most), words)
    low = max(each for each in _DECADES if each <= max(min(values), least))
    high = min(each for each in _DECADES if each >= most)
    gridlines = [each for each in _DECADES if low <= each <= high]
    return _plot(
        view, rhythm, title, summary, points, gridlines, words, scaled=lambda y: log(max(y, least))
    )


def _drift_plot(view: View, rhythm: RhythmStatus, ticks: list[Point]) -> Plot:
    def of_day(instant: datetime) -> int:
        local = view.local(instant, rhythm.timezone)
        return local.hour * 3_600 + local.minute * 60 + local.second

    def words(seconds: float) -> str:
        return format_time_of_day(round(seconds) % DAY)

    if rhythm.next_fire_at is not None:
        ticks = [*ticks, Point(rhythm.next_fire_at, 0, Kind.TO_COME)]
    # A phase may drift across midnight, so times are taken the short way round from the first.
    origin = of_day(ticks[0].at) - DAY // 2
    points = [each._replace(seconds=origin + (of_day(each.at) - origin) % DAY) for each in ticks]
    values = [each.seconds for each in points]
    summary = f"from {words(values[0])[:5]} to {words(values[-1])[:5]}, {rhythm.timezone}"
    gridlines = _gridlines(min(values) - 60, max(values) + 60)
    return _plot(view, rhythm, "Drift of the phase", summary, points, gridlines, words, joined=True)


def _gridlines(low: float, high: float) -> list[float]:
    """A few round values for gridlines, covering `low` to `high`."""
    step = next(each for each in _STEPS if (high - low) / each <= 3)
    first = floor(low / step)
    return [each * step for each in range(first, max(ceil(high / step), first + 1) + 1)]


def _plot(
    view: View,
    rhythm: RhythmStatus,
    title: str,
    summary: str,
    points: list[Point],
    gridlines: Sequence[float],
    words: Callable[[float], str],
    *,
    scaled: Callable[[float], float] = float,
    joined: bool = False,
) -> Plot:
    bottom, top = scaled(gridlines[0]), scaled(gridlines[-1])

    def y(seconds: float) -> float:
        return round(100 * (top - scaled(seconds)) / (top - bottom), 2)

    markers = [
        Marker(
            each.kind,
            round(100 * (index + 0.5) / len(points), 2),
            f"{view.time(each.at)}: {words(each.seconds)}",
            view.tick_url(rhythm.name, each.at),
            y(each.seconds),
        )
        for index, each in enumerate(points)
    ]
    labels = [Gridline(y(each), words(each)) for each in gridlines]
    return Plot(title, summary, markers, labels, points[0].at, points[-1].at, joined)
