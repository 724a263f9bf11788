"""Pages of a list, and the opaque cursors that lead from one to the next."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from rhythms.app.engine import Engine
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import checked_count, checked_name
from rhythms.schedule import RunRecord, from_micros, to_micros

Item = TypeVar("Item")
Place = TypeVar("Place", str, int)

_IN_HISTORY = TypeAdapter(tuple[int, int])


@dataclass(frozen=True, slots=True)
class Page(Generic[Item]):
    """`next_cursor` is None on the last page."""

    items: list[Item]
    next_cursor: str | None


def page_of(
    fetch: Callable[[int, Place | None], list[Item]],
    place_of: Callable[[Item], Place],
    kind: type[Place],
    limit: int,
    cursor: str | None,
) -> Page[Item]:
    """A page of what `fetch` lists after a place, such as a name or an id."""
    try:
        place = None if not cursor else kind(checked_name(_decoded(cursor)))
    except ValueError:
        raise _stray() from None
    found = fetch(limit + 1, place)
    more = len(found) > limit
    return Page(found[:limit], _encoded(str(place_of(found[limit - 1]))) if more else None)


def history_page(
    engine: Engine, name: str, limit: int, cursor: str | None, since: datetime | None = None
) -> Page[RunRecord]:
    """A page of history. Records can share an instant, so a cursor counts those already given."""
    before, given = None, 0
    if cursor:
        try:
            instant, given = _IN_HISTORY.validate_json(_decoded(cursor))
            before, given = from_micros(instant + 1), checked_count(given, "cursor")
        except (ValueError, OverflowError):
            raise _stray() from None
    found = engine.rhythms.history(name, given + limit + 1, since=since, before=before)
    so_far = found[: given + limit]
    if len(found) == len(so_far):
        return Page(so_far[given:], None)
    last = so_far[-1].intended_at
    place = to_micros(last), sum(each.intended_at == last for each in so_far)
    return Page(so_far[given:], _encoded(json.dumps(place)))


def _encoded(place: str) -> str:
    return base64.urlsafe_b64encode(place.encode()).decode().rstrip("=")


def _decoded(cursor: str) -> str:
    return base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True).decode()


def _stray() -> InvalidInput:
    return InvalidInput("cursor is not one that this list gave; leave it out to start", "cursor")
