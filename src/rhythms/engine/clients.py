"""The async clients that an engine's steps share, such as the one for HTTP."""

import asyncio
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from rhythms.model.attempt import Client

# Seconds to wait for the clients to close, in case their event loop is blocked.
CLOSE_TIMEOUT = 2.0


class SharedClients:
    """Makes each on first use, and closes them when the engine stops."""

    def __init__(self) -> None:
        # A client's connections belong to one loop, and the application's may close before we do.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, object], Any] = {}

    def get(self, make: Callable[[], Client]) -> Client:
        """The client that `make` made for the running event loop."""
        key = asyncio.get_running_loop(), make
        if key not in self._clients:
            self._clients[key] = make()
        client: Client = self._clients[key]
        return client

    def close(self) -> None:
        closing = []
        while self._clients:
            (loop, _), client = self._clients.popitem()
            # The application may close its loop at any moment.
            with suppress(RuntimeError):
                if loop.is_running():
                    closing.append(asyncio.run_coroutine_threadsafe(client.aclose(), loop))
        wait(closing, CLOSE_TIMEOUT)
