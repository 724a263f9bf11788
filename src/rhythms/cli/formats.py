"""Times, payloads, names and pages, as the commands that look at a deployment show them."""

import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from rhythms.app.engine import Engine
from rhythms.cli.output import brief, note
from rhythms.model.errors import NotFound
from rhythms.model.formats import span
from rhythms.reports.statuses import RhythmStatus
from rhythms.reports.wording import local_time

_UNITS = ((365 * 86_400, "y"), (86_400, "d"), (3_600, "h"), (60, "m"))


def relative(instant: datetime | None, now: datetime) -> str:
    """Roughly how far off `instant` is: "in 3h", or "20s ago"."""
    if instant is None:
        return ""
    seconds = abs((instant - now).total_seconds())
    size, unit = next((each for each in _UNITS if seconds >= 1.5 * each[0]), (1, "s"))
    length = f"{round(seconds / size)}{unit}"
    return "now" if length == "0s" else f"in {length}" if instant > now else f"{length} ago"


def moment(instant: datetime | None, now: datetime, zone: str | None) -> str:
    """`instant` both on the clocks of `zone` and from now."""
    return "" if instant is None else f"{local_time(instant, zone)} ({relative(instant, now)})"


def took(length: timedelta | None) -> str:
    """A measured length of time."""
    return "" if length is None else span(max(length // timedelta(microseconds=1), 0))


def payload_in_brief(payload: Mapping[str, Any] | None) -> str:
    """The start of a payload that is not empty."""
    return brief(json.dumps(payload, ensure_ascii=False)) if payload else ""


def offer_more(page: Sequence[object], limit: int, option: str, cursor: object) -> None:
    """Say how to get the page after one that is full."""
    if len(page) == limit:
        note(f"There may be more: add {option} {shlex.quote(str(cursor))}")


def rhythm_called(engine: Engine, name: str) -> RhythmStatus:
    """The rhythm of that name. For a workflow with no schedule, say which signals start it."""
    try:
        return engine.rhythms.get(name)
    except NotFound:
        for each in engine.receptors.list():
            if each.name == name:
                raise NotFound(
                    f'the {each.kind} "{name}" has no schedule of its own; it runs on '
                    f"{', '.join(each.patterns)}, so name the rhythm that emits that"
                ) from None
        raise
