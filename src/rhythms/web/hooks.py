"""/ping and /hooks. They face the internet, and each source's own secret is all that opens it."""

import asyncio
import logging
import re
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from rhythms.app.engine import Engine
from rhythms.app.inbound import Inbound, TooManyCalls
from rhythms.model.errors import Conflict, DatabaseError, InvalidInput, NotFound
from rhythms.model.limits import PAYLOAD_BYTES
from rhythms.model.pings import Report
from rhythms.model.secrets import redact
from rhythms.sources.endpoint import Call
from rhythms.sources.pings import Ping
from rhythms.sources.webhooks import Webhook
from rhythms.web.access_log import hide_secrets_from_access_logs
from rhythms.web.parameters import route_of

log = logging.getLogger("rhythms")

BODY_SECONDS = 10
# The rest of a body waits on disk, so that many slow strangers cannot fill the memory.
BODY_IN_MEMORY = 64 * 1024

_PING = re.compile(
    r"/ping/(?P<name>[^/]+)(?:/(?P<secret>[^/]{6,}))?(?:/(?P<report>start|fail|[0-9]{1,3}))?/?"
)
_HOOK = re.compile(r"/hooks/(?P<name>[^/]+)(?:/(?P<secret>[^/]+))?/?")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class HooksApp:
    """An ASGI application. As middleware, it passes every other path on to `app`."""

    def __init__(self, app: ASGIApp | None = None, *, engine: Engine) -> None:
        # An empty router answers the server's lifespan events, and 404 to everything else.
        self._app = app or Router()
        self._inbound = Inbound(engine)
        hide_secrets_from_access_logs()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive) if scope["type"] == "http" else None
        if request is None or not route_of(request).startswith(("/ping/", "/hooks/")):
            await self._app(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            response = await self._respond(request)
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        route = route_of(request)
        try:
            if found := _PING.fullmatch(route):
                return await self._ping(request, found)
            if found := _HOOK.fullmatch(route):
                return await self._webhook(request, found)
            raise HTTPException(404, "there is nothing at this address")
        except HTTPException as error:
            return _error(error.status_code, error.detail, **(error.headers or {}))
        except NotFound as error:
            return _error(404, str(error))
        except InvalidInput as error:
            return _error(400, redact(str(error)))
        except TooManyCalls as error:
            return _error(429, str(error), **{"Retry-After": "1"})
        except (DatabaseError, Conflict) as error:
            # The cause may name the database, which is none of the sender's business.
            log.warning("a call from outside was not recorded: %s", redact(str(error)))
            return _error(503, "it was not recorded; send it again", **{"Retry-After": "5"})

    async def _ping(self, request: Request, found: re.Match[str]) -> Response:
        call = await _read_call(request, found, ("GET", "HEAD", "POST"))
        # This runs on the loop, so that refused calls never queue for a thread ahead of others.
        source = self._inbound.admit(Ping, found["name"], call)
        word = found["report"] or "0"
        status = int(word) if word.isdecimal() else None
        report = Report(word) if status is None else Report.FAIL if status else Report.SUCCESS
        await run_in_threadpool(self._inbound.ping, source, report, call, status)
        return JSONResponse({"recorded": report}, headers=_HEADERS)

    async def _webhook(self, request: Request, found: re.Match[str]) -> Response:
        call = await _read_call(request, found, ("POST",))
        source = self._inbound.admit(Webhook, found["name"], call)
        signal_id = await run_in_threadpool(self._inbound.webhook, source, call)
        return JSONResponse({"signal_id": signal_id}, headers=_HEADERS)


async def _read_call(request: Request, found: re.Match[str], methods: tuple[str, ...]) -> Call:
    if request.method not in methods:
        raise HTTPException(405, f"use {' or '.join(methods)}", {"Allow": ", ".join(methods)})
    close = {"Connection": "close"}
    too_large = HTTPException(413, "the body is too large; the limit is 1 MiB", close)
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and float(stated) > PAYLOAD_BYTES:
        raise too_large
    with SpooledTemporaryFile(BODY_IN_MEMORY) as body:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body.write(chunk)
                    if body.tell() > PAYLOAD_BYTES:
                        raise too_large
        except TimeoutError:
            raise HTTPException(408, f"the body took over {BODY_SECONDS} seconds", close) from None
        body.seek(0)
        return Call(dict(request.headers), body.read(), found["secret"])


def _error(status: int, message: str, **headers: str) -> Response:
    return JSONResponse({"error": message}, status, _HEADERS | headers)
