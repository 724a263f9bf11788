"""Serves the API and the dashboard, alone or beside a running engine."""

import ipaddress
import re
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rhythms.model.errors import InvalidInput, RhythmsError
from rhythms.web import create_app, create_hooks_app
from rhythms.web.access import setting

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from rhythms.app.engine import Engine

LOOPBACK = "127.0.0.1"
# Seconds that requests in flight get to finish at shutdown.
SHUTDOWN_SECONDS = 5


def serve_web(engine: "Engine", address: str) -> None:
    """Serve at `[HOST:]PORT` until Ctrl-C or SIGTERM. It fires nothing."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), web_beside(engine, address):
            threading.Event().wait()
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def web_beside(engine: "Engine", address: str) -> Iterator[str]:
    """Serve at `[HOST:]PORT` on a thread, and give the URL. Port 0 is any that is free."""
    host, port = _host_and_port(address)
    generated = None if setting(engine, "RHYTHMS_TOKEN") else secrets.token_urlsafe(24)
    with _listen(host, port) as listener:
        place = ipaddress.ip_address(listener.getsockname()[0])
        # On loopback, refuse host names that the user did not list, to stop DNS rebinding.
        local = place.is_loopback and not setting(engine, "RHYTHMS_HOSTS")
        app = create_app(engine, token=generated, hosts=[host] if local else None)
        with _serving(app, listener, host) as url:
            link = f"?token={generated}" if generated else " (sign in with RHYTHMS_TOKEN)"
            print(f"Dashboard: {url}/{link}", file=sys.stderr, flush=True)
            yield url


@contextmanager
def hooks_beside(engine: "Engine", address: str) -> Iterator[str]:
    """As `web_beside`, but with pings and webhooks alone."""
    host, port = _host_and_port(address)
    app = create_hooks_app(engine)
    with _listen(host, port) as listener, _serving(app, listener, host) as url:
        print(f"Pings and webhooks: {url}/ping/ and {url}/hooks/", file=sys.stderr, flush=True)
        yield url


@contextmanager
def _serving(app: "ASGIApp", listener: socket.socket, host: str) -> Iterator[str]:
    import uvicorn

    server = uvicorn.Server(
        uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            # An access log would record the token in the sign-in link, and the secret of a ping.
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
    )
    thread = threading.Thread(
        target=server.run, args=([listener],), name="rhythms-web", daemon=True
    )
    thread.start()
    bound, port = listener.getsockname()[:2]
    is_any = ipaddress.ip_address(bound).is_unspecified
    shown = "localhost" if is_any else f"[{host}]" if ":" in host else host
    try:
        yield f"http://{shown}:{port}"
    finally:
        server.should_exit = True
        thread.join(SHUTDOWN_SECONDS + 1)


def _host_and_port(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?([0-9]{1,5})", str(address).strip())
    if parts is None or int(parts[3]) > 65_535:
        raise InvalidInput(
            f'"{address}" is not an address; write a port up to 65535 or HOST:PORT, '
            "such as 8080, 0.0.0.0:8080 or [::1]:8080",
            "address",
        )
    return parts[1] or parts[2] or LOOPBACK, int(parts[3])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise RhythmsError(
            f"cannot listen on {host}:{port}: {cause}; choose another address"
        ) from None
    # Accepted connections inherit this. Without it, Nagle's algorithm delays small responses 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
