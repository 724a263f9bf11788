"""Lays the timeline out: a lane for each rhythm and ping, with the past to the left of now."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rhythms.model.clock import DAY, HOUR, MINUTE
from rhythms.model.errors import InvalidInput
from rhythms.model.instance import State
from rhythms.model.pings import Outcome, deadline_key
from rhythms.reports.pings import PingStatus
from rhythms.reports.statistics import Outcomes
from rhythms.reports.statuses import DeadlineStatus, RhythmStatus
from rhythms.schedule import Micros, from_micros, to_micros
from rhythms.web.pages.markers import (
    Kind,
    Marker,
    MissedRun,
    missed_run,
    outcomes_in_words,
    undone_marker,
)
from rhythms.web.pages.view import View


class Scale(NamedTuple):
    """How far back a timeline goes, the `step` between labels, and the `cell` that sums fires.

    It shows half as much future as past.
    """

    past: int
    step: int
    cell: int


SCALES = {
    "1h": Scale(HOUR, 15 * MINUTE, MINUTE // 2),
    "6h": Scale(6 * HOUR, HOUR, 5 * MINUTE),
    "24h": Scale(DAY, 6 * HOUR, 15 * MINUTE),
    "7d": Scale(7 * DAY, DAY, 2 * HOUR),
    "30d": Scale(30 * DAY, 7 * DAY, 8 * HOUR),
}
COUNTED_IN_A_CELL = 100
# If the median gap between ticks is under this percentage of the width, draw thin lines (a "comb")
# instead of dots.
COMB_GAP = 2
MAX_MISS_MARKERS = 8
# Markers of one kind that are closer than this percentage of the width are drawn once.
MIN_MARKER_GAP = 1.2

_PING_MARKERS = {
    Outcome.SUCCEEDED.value: Kind.ON_TIME,
    Outcome.FAILED.value: Kind.FAILED,
    Outcome.MISSED.value: Kind.MISSED,
}


class Stretch(NamedTuple):
    x: float
    width: float


class Label(NamedTuple):
    x: float
    text: str
    major: bool


@dataclass(slots=True)
class Lane:
    rhythm: RhythmStatus
    summary: str
    markers: list[Marker] = field(default_factory=list)
    comb: list[float] = field(default_factory=list)
    comb_to_come: list[float] = field(default_factory=list)
    misses: list[Stretch] = field(default_factory=list)


class PingLane(NamedTuple):
    ping: PingStatus
    summary: str
    link: str
    markers: list[Marker]


class Timeline:
    """Every `x` is a percentage of the width."""

    def __init__(
        self,
        view: View,
        span: str,
        rhythms: Sequence[RhythmStatus],
        deadlines: Sequence[DeadlineStatus] = (),
        pings: Sequence[PingStatus] = (),
    ) -> None:
        if span not in SCALES:
            raise InvalidInput(f"span must be one of {', '.join(SCALES)}", "span")
        self._view, self._scale = view, SCALES[span]
        self._now, self._cell = to_micros(view.now), self._scale.cell
        self._start, self._end = self._now - self._scale.past, self._now + self._scale.past // 2
        self.span, self.spans = span, list(SCALES)
        self.now = self._x(self._now)
        self.labels = list(self._labels())
        statistics = view.engine.statistics
        self.downtime = [self._stretch(*each) for each in statistics.downtime(self._start)]
        # Align cells to a fixed grid, so that markers do not jump between refreshes.
        grid = range(self._start // self._cell + 1, self._now // self._cell + 2)
        edges = [self._start, *(each * self._cell for each in grid)]
        found = statistics.outcomes([each.name for each in rhythms], edges, COUNTED_IN_A_CELL)
        self.lanes = [self._lane(each, found[each.name]) for each in rhythms]
        self.pings = [self._ping_lane(each) for each in pings]
        drawn = {deadline_key(each.name) for each in pings}
        others = (each for each in deadlines if each.key not in drawn)
        self.deadlines = _thinned([*filter(None, map(self._deadline, others))])

    def _x(self, instant: Micros) -> float:
        return round(min(max((instant - self._start) / (self._end - self._start), 0), 1) * 100, 2)

    def _stretch(self, start: Micros, end: Micros) -> Stretch:
        return Stretch(self._x(start), round(self._x(end) - self._x(start), 2))

    def _labels(self) -> Iterator[Label]:
        # Labels are round times on the viewer's clocks, so they are stepped as wall times.
        first = self._view.local(from_micros(self._start)).date()
        monday = first - timedelta(days=first.weekday())
        wall = datetime.combine(monday, time(), ZoneInfo(self._view.zone))
        weekly = self._scale.step > DAY
        while (instant := to_micros(wall)) < self._end:
            local = self._view.local(from_micros(instant))
            if instant > self._start:
                day = f"{local.day} {local:%b}" if weekly else f"{local:%a} {local.day}"
                midnight = wall.time() == time()
                yield Label(self._x(instant), day if midnight else f"{local:%H:%M}", midnight)
            wall += timedelta(microseconds=self._scale.step)

    def _lane(self, rhythm: RhythmStatus, by_start: dict[Micros, Outcomes]) -> Lane:
        cells = [by_start[start] for start in sorted(by_start)]
        lane = Lane(rhythm, outcomes_in_words(cells) or "no fires")
        to_come = list(self._to_come(rhythm))
        places = sorted(map(self._x, (*(cell.latest for cell in cells), *to_come)))
        gaps = [right - left for left, right in pairwise(places)]
        comb = len(gaps) > 5 and median(gaps) < COMB_GAP
        marked: list[tuple[Kind, Micros, str]] = []
        for cell in cells:
            if (run := missed_run(cell, rhythm.schedule)) is not None:
                missed = _missed_ticks(run)
                lane.misses.append(
                    self._stretch(run.first, missed[-1] if run.schedule else run.last)
                )
                marked += [(Kind.MISSED, tick, f"{cell.missed:,} missed") for tick in missed]
            if cell.failed_at is not None:
                marked.append((Kind.FAILED, cell.failed_at, outcomes_in_words([cell])))
            elif undone := undone_marker(cell):
                marked.append((*undone, outcomes_in_words([cell])))
            elif cell.caught_up_at is not None:
                marked.append((Kind.CAUGHT_UP, cell.caught_up_at, outcomes_in_words([cell])))
            elif cell.on_time and comb:
                lane.comb.append(self._x(cell.latest))
            elif cell.on_time:
                marked.append((Kind.ON_TIME, cell.latest, outcomes_in_words([cell])))
        for tick in to_come:
            if comb and tick >= self._now:
                lane.comb_to_come.append(self._x(tick))
            else:
                marked.append((Kind.TO_COME, tick, "due" if tick < self._now else "to come"))
        visible = [each for each in marked if each[1] >= self._start]
        lane.markers = _thinned([self._marker(rhythm, *each) for each in visible])
        return lane

    def _marker(self, rhythm: RhythmStatus, kind: Kind, tick: Micros, words: str) -> Marker:
        at, view = from_micros(tick), self._view
        return Marker(
            kind, self._x(tick), f"{view.time(at)}: {words}", view.tick_url(rhythm.name, at)
        )

    def _to_come(self, rhythm: RhythmStatus) -> Iterator[Micros]:
        """The first tick to come in each cell."""
        resumes = rhythm.state == State.PAUSED and rhythm.paused_until is not None
        if rhythm.next_fire_at is None or not (rhythm.state == State.ACTIVE or resumes):
            return
        tick: Micros | None = to_micros(rhythm.next_fire_at)
        while tick is not None and tick <= self._end:
            yield tick
            if (schedule := rhythm.schedule) is None:
                return
            following = schedule.next_micros(tick)
            next_cell = (max(tick, self._now) // self._cell + 1) * self._cell
            crowded = following is not None and following < next_cell
            tick = schedule.next_micros(next_cell - 1) if crowded else following

    def _ping_lane(self, ping: PingStatus) -> PingLane:
        link = self._view.url("/deadlines", prefix=deadline_key(ping.name), fired="true")
        events = [each for each in ping.history if to_micros(each.at) >= self._start]
        marked = [(_PING_MARKERS[each.outcome], each.at, each.outcome) for each in events]
        expected = None if ping.state == "overdue" else ping.expected_at
        if expected is not None and to_micros(expected) <= self._end:
            marked.append((Kind.TO_COME, expected, "expected"))
        markers = [
            Marker(kind, self._x(to_micros(at)), f"{self._view.time(at)}: {words}", link)
            for kind, at, words in marked
        ]
        counts = Counter(each.outcome for each in events)
        summary = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
        return PingLane(ping, summary or "no reports", link, _thinned(markers))

    def _deadline(self, deadline: DeadlineStatus) -> Marker | None:
        due = deadline.next_fire_at
        if due is None or to_micros(due) > self._end:
            return None
        what = "warning" if due < deadline.at else "expires"
        title = f"{deadline.key}: {what} {self._view.time(due)}"
        link = self._view.url("/deadlines", prefix=deadline.key)
        return Marker(Kind.DEADLINE, self._x(to_micros(due)), title, link)


def _missed_ticks(run: MissedRun) -> list[Micros]:
    """Each tick of a short run of misses, or the ends of a long one."""
    if run.schedule is None:
        return [run.first]
    ticks = list(islice(run.schedule.ticks(run.first - 1, run.last), MAX_MISS_MARKERS + 1))
    if len(ticks) <= MAX_MISS_MARKERS:
        return ticks
    return [run.first, run.schedule.previous_micros(run.last + 1) or run.last]


def _thinned(markers: list[Marker]) -> list[Marker]:
    kept, last = [], dict[Kind, float]()
    for marker in sorted(markers, key=lambda marker: marker.x):
        if marker.x - last.get(marker.kind, -MIN_MARKER_GAP) >= MIN_MARKER_GAP:
            kept.append(marker)
            last[marker.kind] = marker.x
    # Failures are drawn last, so that they are on top.
    return sorted(kept, key=lambda marker: list(Kind).index(marker.kind))
