"""A throwaway Redis on loopback, for the peers that need one."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis

from tests.support.postgres import free_port
from tests.support.waiting import wait_until


@contextmanager
def redis_server(folder: str, *, synced: bool) -> Iterator[str]:
    """The URL of a Redis at its defaults, or of one that syncs each write before it answers."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port)]
    command += ["--appendonly", "yes", "--appendfsync", "always"] if synced else []

    def answers() -> bool:
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", port, retry=None) as client:
            return client.info()["process_id"] == server.pid
        return False

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()
