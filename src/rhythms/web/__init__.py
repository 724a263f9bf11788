"""The HTTP API and the dashboard. They call the engine's operations, and hold no rules."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rhythms.model.errors import InvalidInput
from rhythms.web.access import Access, AccessPolicy, Authorize

if TYPE_CHECKING:
    from fastapi import FastAPI
    from starlette.types import ASGIApp

    from rhythms.app.engine import Engine

__all__ = ["Access", "Authorize", "create_app", "create_hooks_app"]


def create_app(
    engine: "Engine",
    *,
    token: str | None = None,
    read_token: str | None = None,
    authorize: Authorize | None = None,
    hosts: Iterable[str] | None = None,
) -> "FastAPI":
    """The ASGI application, to serve or to mount under any prefix. It never starts `engine`.

    It needs a `token` (default: `RHYTHMS_TOKEN`), a `read_token` (`RHYTHMS_READ_TOKEN`) or
    `authorize`. That function, plain or async, gets each Starlette request that has no token, and
    returns an `Access`. With `hosts` (`RHYTHMS_HOSTS`), any other Host header is refused.
    """
    _require_extra("the dashboard and the API")
    from rhythms.web.application import build

    return build(engine, AccessPolicy.of(engine, token, read_token, authorize, hosts))


def create_hooks_app(engine: "Engine") -> "ASGIApp":
    """An ASGI application with /ping and /hooks alone. It needs no token, and starts nothing."""
    _require_extra("pings and webhooks")
    from rhythms.web.hooks import HooksApp

    return HooksApp(engine=engine)


def _require_extra(what: str) -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InvalidInput(f'{what} need an extra: pip install "rhythms-engine[web]"')
