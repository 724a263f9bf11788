"""/api/signals."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from fastapi import APIRouter, Response

from rhythms.model.limits import checked_name
from rhythms.model.signal import Signal
from rhythms.web.addresses import Filter, Name, TheEngine, optional_instant
from rhythms.web.api.calls import Body, Cursor, Limit, Since, Write
from rhythms.web.api.openapi import answers
from rhythms.web.errors import as_json
from rhythms.web.pagination import Page, page_of

router = APIRouter(prefix="/api/signals", tags=["signals"])


class Emit(Body):
    name: str
    payload: dict[str, Any] | None = None
    key: str | None = None


@dataclass(frozen=True, slots=True)
class Emitted:
    """The signal that a request made."""

    signal_id: str


@router.get("", **answers(Page[Signal]))
def list_signals(
    engine: TheEngine,
    name: Filter = None,
    since: Since = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Signals, newest first. `name` may end in `*`."""
    start = optional_instant(since, "since")

    def fetch(rows: int, before: str | None) -> list[Signal]:
        return engine.signals.list(name, since=start, limit=rows, before=before)

    return as_json(page_of(fetch, attrgetter("id"), str, limit, cursor))


@router.post("", **answers(Emitted))
def emit_signal(engine: TheEngine, write: Write, body: Emit) -> Response:
    """Emit a signal. One name and `key` emit once while history keeps them."""
    name = checked_name(body.name)
    return write(
        lambda connection: Emitted(
            engine.emit(name, body.payload, key=body.key, connection=connection)
        )
    )


@router.get("/{signal_id}", **answers(Signal))
def get_signal(engine: TheEngine, signal_id: Name) -> Response:
    """A signal as its receptors got it."""
    return as_json(engine.signals.get(signal_id))
