"""/api/runs/ID/output: what a run's steps have printed, also while they run."""

from dataclasses import replace

from fastapi import APIRouter, Response

from rhythms.app.output import PAGE_BYTES
from rhythms.model.ansi import with_only_colours
from rhythms.model.output import OutputMatch, OutputPage, OutputSummary
from rhythms.web.api.openapi import responds_with
from rhythms.web.api.requests import Limit
from rhythms.web.errors import as_json
from rhythms.web.parameters import CurrentEngine, Filter

router = APIRouter(prefix="/api/runs/{delivery_id}/output", tags=["runs and deliveries"])


@router.get("", **responds_with(OutputPage))
def read_output(
    engine: CurrentEngine,
    delivery_id: int,
    step: Filter = None,
    try_number: int | None = None,
    after: int | None = None,
    before: int | None = None,
    limit: int = PAGE_BYTES,
    raw: bool = False,
) -> Response:
    """About `limit` bytes of one try, by default the end of the latest.

    To follow it, pass `end` as the next `after`. Without `raw`, the only control sequences in the
    text are colours.
    """
    page = engine.output.read(
        delivery_id, step, try_number, after=after, before=before, limit=limit
    )
    if not raw:
        parts = [replace(part, text=with_only_colours(part.text)) for part in page.parts]
        page = replace(page, parts=parts)
    return as_json(page)


@router.get("/tries", **responds_with(list[OutputSummary]))
def list_output(engine: CurrentEngine, delivery_id: int) -> Response:
    """Each try at a step that has printed something, oldest first."""
    return as_json(engine.output.list(delivery_id))


@router.get("/matches", **responds_with(list[OutputMatch]))
def search_output(
    engine: CurrentEngine, delivery_id: int, text: str, limit: Limit = 100
) -> Response:
    """The first lines that hold `text`, in any case."""
    return as_json(engine.output.search(delivery_id, text, limit=limit))
