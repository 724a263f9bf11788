"""Celery brokers on loopback: a real Redis, and ports at which none answers."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import redis

from tests.support.postgres import free_port
from tests.support.waiting import wait_until


class RedisServer:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def headers(self, queue="celery"):
        """The headers of the tasks that wait in the queue, oldest first."""
        with redis.Redis("127.0.0.1", self.port) as client:
            return [json.loads(each)["headers"] for each in reversed(client.lrange(queue, 0, -1))]

    def _answers(self):
        with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", self.port) as client:
            return client.ping()


@contextmanager
def redis_server(folder):
    """A Redis that is not up until it is started."""
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed")
    server = RedisServer(folder)
    try:
        yield server
    finally:
        if server.process:
            server.process.terminate()
            server.process.wait(30)


@contextmanager
def dead_broker(*, silent=False):
    """The URL of a Redis that refuses connections, or takes them and then is `silent`."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        if silent:
            bound.listen()
        yield f"redis://127.0.0.1:{bound.getsockname()[1]}"
