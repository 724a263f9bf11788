"""Puts the routes together behind the gate."""

from fastapi import Depends, FastAPI
from starlette.middleware import Middleware

from rhythms.app.engine import Engine
from rhythms.web import metrics
from rhythms.web.access import Keys
from rhythms.web.api import deadlines, deliveries, openapi, rhythms, signals, status
from rhythms.web.api.calls import refuse_strays
from rhythms.web.errors import REFUSED, refuse
from rhythms.web.middleware import Gate
from rhythms.web.pages import lists, overview, rhythm


def build(engine: Engine, keys: Keys) -> FastAPI:
    """The application of one engine."""
    app = FastAPI(
        # FastAPI's own pages of documentation load their scripts from another host.
        openapi_url=None,
        redirect_slashes=False,
        middleware=[Middleware(Gate, keys=keys)],
    )
    for kind in REFUSED:
        app.add_exception_handler(kind, refuse)
    app.state.engine = engine
    for module in (rhythms, deadlines, signals, deliveries, status):
        app.include_router(module.router, dependencies=[Depends(refuse_strays)])
    for module in (openapi, metrics, overview, rhythm, lists):
        app.include_router(module.router, include_in_schema=False)
    return app
