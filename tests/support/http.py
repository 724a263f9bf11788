"""A real HTTP server on the loopback address, which keeps each request and answers as told."""

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict  # names in lower case
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass(frozen=True)
class Answer:
    """`body` is JSON if it is a dict. Other than text, it may be an iterator of chunks."""

    status: int = 200
    body: dict | str | Iterable[bytes] = ""
    headers: dict = field(default_factory=dict)


HANG_UP = Answer(0)


def cut_short(status=200):
    return Answer(status, [b'{"id": "10'], {"Content-Length": "500"})


def not_gzip():
    return Answer(200, "plain text", {"Content-Encoding": "gzip"})


class Server:
    """Use it in a `with`. Each request gets the next of `script`, or else what `answer` returns.

    None in the script lets one request through to `answer`.
    """

    def __init__(self):
        self.requests = []
        self.script = deque()
        self._lock = threading.Lock()

    def answer(self, request):
        return Answer(200, "ok")

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.respond = self._respond
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()

    def _respond(self, request):
        with self._lock:
            self.requests.append(request)
            return (self.script.popleft() if self.script else None) or self.answer(request)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.respond(Request(self.command, self.path, headers, body))
        if answer is HANG_UP:
            return
        self.send_response(answer.status)
        chunks = answer.body
        if isinstance(chunks, dict):
            self.send_header("Content-Type", "application/json")
            chunks = json.dumps(chunks)
        if isinstance(chunks, str):
            chunks = [chunks.encode()]
            self.send_header("Content-Length", str(len(chunks[0])))
        for name, value in answer.headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *arguments):
        pass
