"""/api/deliveries and /api/runs. A run is a delivery to a workflow, and has that delivery's id."""

from dataclasses import dataclass, replace
from operator import attrgetter

from fastapi import APIRouter, Response

from rhythms.model.receptor import Event
from rhythms.reports.statuses import DeliveryStatus
from rhythms.web.addresses import Filter, TheEngine, optional_instant
from rhythms.web.api.calls import Cursor, Limit, Since, Write
from rhythms.web.api.openapi import answers
from rhythms.web.errors import as_json
from rhythms.web.pagination import Page, page_of
from rhythms.workflows.journal import OMISSIONS, StepSummary, summarize

router = APIRouter(prefix="/api", tags=["runs and deliveries"])


@dataclass(frozen=True, slots=True)
class Journal:
    """A delivery's events, oldest first, and the steps that they add up to."""

    steps: list[StepSummary]
    events: list[Event]


@router.get("/deliveries", **answers(Page[DeliveryStatus]))
def list_deliveries(
    engine: TheEngine,
    state: Filter = None,
    receptor: Filter = None,
    kind: Filter = None,
    rhythm: Filter = None,
    signal_id: Filter = None,
    since: Since = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Deliveries, newest first."""
    start = optional_instant(since, "since")

    def fetch(rows: int, before: int | None) -> list[DeliveryStatus]:
        return engine.deliveries.list(
            state,
            since=start,
            receptor=receptor,
            kind=kind,
            rhythm=rhythm,
            signal_id=signal_id,
            limit=rows,
            before=before,
        )

    return as_json(page_of(fetch, attrgetter("id"), int, limit, cursor))


@router.get("/runs", **answers(Page[DeliveryStatus]))
def list_runs(
    engine: TheEngine,
    state: Filter = None,
    workflow: Filter = None,
    rhythm: Filter = None,
    since: Since = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Deliveries to workflows, newest first."""
    return list_deliveries(engine, state, workflow, "workflow", rhythm, None, since, limit, cursor)


@router.get("/runs/{delivery_id}", name="get_run", **answers(DeliveryStatus))
@router.get("/deliveries/{delivery_id}", **answers(DeliveryStatus))
def get_delivery(engine: TheEngine, delivery_id: int) -> Response:
    """Where it stands, with its output or its error."""
    return as_json(engine.deliveries.get(delivery_id))


@router.get("/runs/{delivery_id}/journal", name="run_journal", **answers(Journal))
@router.get("/deliveries/{delivery_id}/journal", **answers(Journal))
def delivery_journal(engine: TheEngine, delivery_id: int) -> Response:
    """Its steps, failed attempts and timers."""
    events = engine.deliveries.journal(delivery_id)
    # A digest would let a reader of the API test guesses at a secret.
    shown = [
        replace(event, detail={key: part for key, part in event.detail.items() if key != OMISSIONS})
        for event in events
    ]
    return as_json(Journal(summarize(events), shown))


@router.post("/runs/{delivery_id}/retry", name="retry_run", **answers(DeliveryStatus))
@router.post("/deliveries/{delivery_id}/retry", **answers(DeliveryStatus))
def retry_delivery(engine: TheEngine, write: Write, delivery_id: int) -> Response:
    """Attempt it again now. A run resumes at its first unfinished step."""
    return write(lambda connection: engine.deliveries.retry(delivery_id, connection=connection))


@router.post("/runs/{delivery_id}/cancel", name="cancel_run", **answers(DeliveryStatus))
@router.post("/deliveries/{delivery_id}/cancel", **answers(DeliveryStatus))
def cancel_delivery(engine: TheEngine, write: Write, delivery_id: int) -> Response:
    """End it if it is open, or dismiss it if it has failed."""
    return write(lambda connection: engine.deliveries.cancel(delivery_id, connection=connection))
