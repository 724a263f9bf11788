"""Lays the timeline out: a lane for each rhythm, with the past on the left of a line for now."""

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
from rhythms.reports.statistics import Outcomes
from rhythms.reports.statuses import DeadlineStatus, RhythmStatus
from rhythms.schedule import Micros, from_micros, to_micros
from rhythms.web.pages.marks import Kind, Mark, Misses, misses_in, summed, undone_in
from rhythms.web.pages.view import View


class Scale(NamedTuple):
    """A timeline's `past`, the `step` between its labels, and the `cell` in which it sums fires.

    Its future is half as long as its past.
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
# Where ticks are mostly closer than this, they are the teeth of a comb and not dots.
COMB_GAP = 2
MOST_MISSES = 8
# Marks of one kind that would overlap are drawn once.
NEAREST = 1.2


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
    marks: list[Mark] = field(default_factory=list)
    comb: list[float] = field(default_factory=list)
    comb_to_come: list[float] = field(default_factory=list)
    misses: list[Stretch] = field(default_factory=list)


class Timeline:
    """Every `x` is a percentage of the width."""

    def __init__(
        self,
        view: View,
        span: str,
        rhythms: Sequence[RhythmStatus],
        deadlines: Sequence[DeadlineStatus] = (),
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
        # The cells keep to one grid, so that marks do not hop about as time passes.
        grid = range(self._start // self._cell + 1, self._now // self._cell + 2)
        edges = [self._start, *(each * self._cell for each in grid)]
        found = statistics.outcomes([each.name for each in rhythms], edges, COUNTED_IN_A_CELL)
        self.lanes = [self._lane(each, found[each.name]) for each in rhythms]
        self.deadlines = _thinned([*filter(None, map(self._deadline, deadlines))])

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
        lane = Lane(rhythm, summed(cells) or "no fires")
        to_come = list(self._to_come(rhythm))
        places = sorted(map(self._x, (*(cell.latest for cell in cells), *to_come)))
        gaps = [right - left for left, right in pairwise(places)]
        comb = len(gaps) > 5 and median(gaps) < COMB_GAP
        marked: list[tuple[Kind, Micros, str]] = []
        for cell in cells:
            if (run := misses_in(cell, rhythm.schedule)) is not None:
                missed = _ends(run)
                lane.misses.append(
                    self._stretch(run.first, missed[-1] if run.schedule else run.last)
                )
                marked += [(Kind.MISSED, tick, f"{cell.missed:,} missed") for tick in missed]
            if cell.failed_at is not None:
                marked.append((Kind.FAILED, cell.failed_at, summed([cell])))
            elif undone := undone_in(cell):
                marked.append((*undone, summed([cell])))
            elif cell.caught_up_at is not None:
                marked.append((Kind.CAUGHT_UP, cell.caught_up_at, summed([cell])))
            elif cell.on_time and comb:
                lane.comb.append(self._x(cell.latest))
            elif cell.on_time:
                marked.append((Kind.ON_TIME, cell.latest, summed([cell])))
        for tick in to_come:
            if comb and tick >= self._now:
                lane.comb_to_come.append(self._x(tick))
            else:
                marked.append((Kind.TO_COME, tick, "due" if tick < self._now else "to come"))
        visible = [each for each in marked if each[1] >= self._start]
        lane.marks = _thinned([self._mark(rhythm, *each) for each in visible])
        return lane

    def _mark(self, rhythm: RhythmStatus, kind: Kind, tick: Micros, words: str) -> Mark:
        at, view = from_micros(tick), self._view
        return Mark(kind, self._x(tick), f"{view.time(at)}: {words}", view.story(rhythm.name, at))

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

    def _deadline(self, deadline: DeadlineStatus) -> Mark | None:
        due = deadline.next_fire_at
        if due is None or to_micros(due) > self._end:
            return None
        what = "warning" if due < deadline.at else "expires"
        title = f"{deadline.key}: {what} {self._view.time(due)}"
        link = self._view.url("/deadlines", prefix=deadline.key)
        return Mark(Kind.DEADLINE, self._x(to_micros(due)), title, link)


def _ends(run: Misses) -> list[Micros]:
    """Each tick of a short run of misses, or the ends of a long one."""
    if run.schedule is None:
        return [run.first]
    ticks = list(islice(run.schedule.ticks(run.first - 1, run.last), MOST_MISSES + 1))
    if len(ticks) <= MOST_MISSES:
        return ticks
    return [run.first, run.schedule.previous_micros(run.last + 1) or run.last]


def _thinned(marks: list[Mark]) -> list[Mark]:
    kept, last = [], dict[Kind, float]()
    for mark in sorted(marks, key=lambda mark: mark.x):
        if mark.x - last.get(mark.kind, -NEAREST) >= NEAREST:
            kept.append(mark)
            last[mark.kind] = mark.x
    # Trouble is drawn last, and so on top.
    return sorted(kept, key=lambda mark: list(Kind).index(mark.kind))
