"""A rhythm's page, the page that explains one tick, and the previews in dialogs."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Response

from rhythms.model.errors import Conflict, InvalidInput
from rhythms.reports.statuses import RhythmStatus
from rhythms.schedule import Cron, Every, RunRecord, ScheduleError, format_duration
from rhythms.web.pages.calendar import calendar
from rhythms.web.pages.markers import kind_of
from rhythms.web.pages.plots import plots
from rhythms.web.pages.view import CurrentView, View
from rhythms.web.pagination import history_page
from rhythms.web.parameters import Name, optional_instant, read_instant
from rhythms.web.previews import preview, read_schedule

router = APIRouter()

HISTORY_ROWS = 20
PLOTTED = 60
PREVIEWED = 5


@router.get("/rhythms/{name:path}")
def rhythm_page(view: CurrentView, name: Name, cursor: str | None = None) -> Response:
    engine = view.engine
    rhythm = engine.rhythms.get(name)
    history = history_page(engine, name, HISTORY_ROWS, cursor)
    latest = engine.rhythms.history(name, PLOTTED)
    return view.page(
        "rhythm",
        rhythm=rhythm,
        history=history,
        kinds=[kind_of(each) for each in history.items],
        calendar=calendar(view, rhythm),
        plots=plots(view, rhythm, latest),
        receptors=[each for each in engine.receptors.list() if each.receives(rhythm.signal)],
        retime=_retime_form(rhythm),
        backfill=_backfill_form(view, rhythm, latest),
    )


@router.get("/story")
def story_page(view: CurrentView, rhythm: str, at: str | None = None) -> Response:
    engine = view.engine
    story = engine.rhythms.explain(rhythm, optional_instant(at, "at", view.zone))
    return view.page(
        "story",
        story=story,
        rhythm=engine.rhythms.get(rhythm),
        deliveries=engine.deliveries.list(signal_id=story.signal_id) if story.signal_id else [],
    )


@router.get("/previews/retime")
def retime_preview(view: CurrentView, rhythm: str) -> Response:
    status = view.engine.rhythms.get(rhythm)
    keys = {key: text for key, text in view.request.query_params.items() if key != "rhythm"}

    def ticks() -> dict[str, Any]:
        if keys.keys() == {"phase"} and status.schedule is not None:
            schedule = status.schedule.with_phase(keys["phase"])
        else:
            schedule = read_schedule(keys, status.timezone or view.engine.timezone)
        found = preview(schedule, view.now, PREVIEWED)
        retimed = (
            view.engine.rhythms.retime(rhythm, schedule, dry_run=True) if found.ticks else status
        )
        return {"preview": found, "notice": retimed.notice, "ticks": None}

    return _previewed(view, status, ticks)


@router.get("/previews/backfill")
def backfill_preview(
    view: CurrentView, rhythm: str, after: str = "", until: str = "", force: bool = False
) -> Response:
    status = view.engine.rhythms.get(rhythm)

    def ticks() -> dict[str, Any]:
        start = read_instant(after, "after", status.timezone)
        end = read_instant(until, "until", status.timezone)
        found = view.engine.rhythms.backfill(rhythm, start, end, force=force, dry_run=True)
        return {"preview": None, "ticks": found}

    return _previewed(view, status, ticks)


def _previewed(view: View, rhythm: RhythmStatus, values: Callable[[], dict[str, Any]]) -> Response:
    # Half-typed input is usually invalid, so the error is the preview's content, with status 200.
    try:
        return view.page("preview", rhythm=rhythm, fault=None, **values())
    except (InvalidInput, Conflict, ScheduleError) as error:
        return view.page("preview", fault=str(error))


def _backfill_form(view: View, rhythm: RhythmStatus, latest: list[RunRecord]) -> list[str]:
    """The form's default span: the latest run of misses, or else the last day."""
    span = view.now - timedelta(days=1), view.now
    for each in latest:
        if each.covers_from and each.missed_count and not each.coalesced:
            end = each.intended_at + timedelta(seconds=59)
            span = each.covers_from - timedelta(seconds=1), min(end, view.now)
            break
    return [f"{view.local(each, rhythm.timezone):%Y-%m-%dT%H:%M}" for each in span]


def _retime_form(rhythm: RhythmStatus) -> dict[str, str]:
    """The retime form's fields with their present values, the schedule's own kind first."""
    schedule, form = rhythm.schedule, {}
    keys = schedule.to_json() if schedule else {}
    while "schedule" in keys:
        keys = keys["schedule"]
    if keys.get("phase"):
        form["phase"] = keys["phase"]
    elif isinstance(schedule, Cron) and not schedule.seconds:
        form["cron"] = schedule.expression
    elif isinstance(schedule, Every):
        form["every"] = format_duration(schedule.interval)
    return form | {key: "" for key in ("cron", "every", "at", "rrule") if key not in form}
