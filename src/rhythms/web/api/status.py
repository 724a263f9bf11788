"""/api/health and /api/receptors."""

from fastapi import APIRouter, Response

from rhythms.reports.health import Health
from rhythms.reports.receptors import ReceptorStatus
from rhythms.web.addresses import Name, TheEngine
from rhythms.web.api.calls import Write
from rhythms.web.api.openapi import answers
from rhythms.web.errors import as_json
from rhythms.web.pagination import Page

router = APIRouter(prefix="/api", tags=["status"])


@router.get("/health", **answers(Health))
def get_health(engine: TheEngine) -> Response:
    """What is wrong, if anything, and which replicas are live. It answers 200 either way."""
    return as_json(engine.health())


@router.get("/receptors", **answers(Page[ReceptorStatus]))
def list_receptors(engine: TheEngine) -> Response:
    """Every receptor, in order of name, on one page."""
    return as_json(Page(engine.receptors.list(), None))


@router.delete("/receptors/{name:path}", **answers())
def remove_receptor(engine: TheEngine, write: Write, name: Name) -> Response:
    """Retire a receptor whose code has gone, and cancel its open deliveries."""
    return write(lambda connection: engine.receptors.remove(name, connection=connection))
