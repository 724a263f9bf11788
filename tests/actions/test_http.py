import base64
import gzip
import itertools
import os
import socketserver
import threading
from datetime import timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks.webhooks import Webhook

from rhythms.actions.http import client
from rhythms.model.limits import OUTPUT_BYTES
from tests.support.http import Answer, Server, cut_short, not_gzip

SECRET = "whsec_" + base64.b64encode(b"a key that exists only in this test").decode()


@pytest.fixture
def server(bench):
    with Server() as server:
        bench.variables["API"] = server.origin
        yield server


def test_a_bare_url_is_fetched_and_later_steps_see_the_reply(bench, server):
    server.script.append(Answer(200, {"count": 2}))
    run = bench.start(
        {"name": "ask", "http": "${API}/count"},
        {
            "name": "tell",
            "http": {"url": "${API}/", "method": "put", "text": "{{ steps.ask.json.count }} €"},
        },
    )
    assert run.state == "succeeded"
    sent = [(each.method, each.target, each.body.decode()) for each in server.requests]
    assert sent == [("GET", "/count", ""), ("PUT", "/", "2 €")]


def test_data_cannot_break_the_json(bench, server):
    text = '", "admin": true, "x": "\n'
    body = {"note": "said {{ signal.payload.text }}", "all": "{{ signal.payload }}"}
    bench.do(http={"url": "${API}/", "json": body}, payload={"text": text})
    [request] = server.requests
    assert (request.method, request.headers["content-type"]) == ("POST", "application/json")
    assert request.json == {"note": f"said {text}", "all": {"text": text}}


def test_data_stays_in_its_place_in_the_url(bench, server):
    bench.do(
        http="${API}/users/{{ signal.payload.id }}/x?q={{ signal.payload.id }}",
        payload={"id": "../a?b&c#d"},
    )
    assert server.requests[0].target == "/users/..%2Fa%3Fb%26c%23d/x?q=..%2Fa%3Fb%26c%23d"


@pytest.mark.parametrize(
    ("keys", "data", "error"),
    [
        ({"url": "${API}/users/{{ signal.payload.x }}/a"}, "..", "another path"),
        ({"url": "${API}/users/{{ signal.payload.x }}"}, "", "another path"),
        ({"url": "${API}{{ signal.payload.x }}/a"}, "", "data cannot choose the host"),
        ({"url": "${API}/", "headers": {"A": "{{ signal.payload.x }}"}}, "a\r\nB: c", "line break"),
        ({"url": "${API}/", "secret": "not base64!"}, "", 'must be "whsec_" and then base64'),
    ],
)
def test_a_request_that_would_go_astray_is_not_sent(bench, server, keys, data, error):
    step = bench.do(http=keys, payload={"x": data})
    assert (step.state, server.requests) == ("failed", [])
    assert error in step.error


def test_a_signed_request_verifies_and_keeps_its_id_across_retries(bench, server):
    bench.variables["SIGNING"] = SECRET
    server.script.append(Answer(503))
    bench.start(
        {"name": "tell", "http": {"url": "${API}/", "json": {"a": "é"}, "secret": "${SIGNING}"}}
    )
    bench.wait("1m")
    bench.emit()
    for request in server.requests:
        assert Webhook(SECRET).verify(request.body, request.headers) == {"a": "é"}
    first, retry, other = (request.headers["webhook-id"] for request in server.requests)
    assert first == retry != other


@pytest.mark.parametrize(
    ("header", "seconds"), [("120", 120), ("a date", 600), ("-5", 0), ("1e99", 86_400)]
)
def test_retry_after_is_honoured(bench, server, clock, header, seconds):
    due = clock.now() + timedelta(seconds=seconds)
    header = format_datetime(due, usegmt=True) if header == "a date" else header
    server.script.append(Answer(429, "", {"Retry-After": header}))
    run = bench.start({"name": "ask", "http": "${API}/"})
    bench.wait("2d")
    assert (run.state, run.steps["ask"].ended_at) == ("succeeded", due)


@pytest.mark.parametrize(
    ("status", "state"),
    [(204, "succeeded"), (400, "failed"), (404, "failed"), (408, "retrying"), (500, "retrying")],
)
def test_only_passing_faults_are_retried(bench, server, status, state):
    server.script.append(Answer(status, "", {"Retry-After": "soon"}))
    assert bench.do(http="${API}/").state == state


def test_a_redirect_is_not_followed(bench, server):
    server.script.append(Answer(307, "", {"Location": f"{server.origin}/elsewhere"}))
    step = bench.do(http="${API}/")
    assert (step.state, len(server.requests)) == ("failed", 1)
    assert "redirects are not followed" in step.error


def trickle():
    for _ in range(500):
        yield b"."
        threading.Event().wait(0.02)


@pytest.mark.parametrize(("method", "state"), [("GET", "retrying"), ("POST", "succeeded")])
def test_a_reply_that_trickles_is_ended_by_the_timeout(bench, server, method, state):
    server.script.append(Answer(200, trickle()))
    step = bench.do(http={"url": "${API}/", "method": method}, timeout="1s")
    assert step.state == state
    assert (step.error or step.stderr).endswith("could not be read: timed out after 1s")


@pytest.mark.parametrize("answer", [cut_short(), not_gzip()])
def test_a_post_that_was_accepted_is_not_repeated_for_its_broken_reply(bench, server, answer):
    server.script.append(answer)
    run = bench.start({"name": "pay", "http": {"url": "${API}/", "json": {"cents": 500}}})
    bench.wait("1d")
    assert (run.state, len(server.requests)) == ("succeeded", 1)
    assert "answered 200 OK, but its reply could not be read" in run.steps["pay"].stderr


def test_a_get_whose_reply_is_broken_asks_again(bench, server):
    server.script.append(cut_short())
    run = bench.start({"name": "ask", "http": "${API}/"})
    bench.wait("1m")
    assert (run.state, run.steps["ask"].output) == ("succeeded", "ok")


@pytest.mark.parametrize(("status", "state"), [(400, "failed"), (503, "retrying")])
def test_a_refusal_with_a_broken_body_goes_by_its_status(bench, server, status, state):
    server.script.append(cut_short(status))
    step = bench.do(http="${API}/")
    assert step.state == state
    assert step.error.startswith(f"the server answered {status}")


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, itertools.repeat(b"x" * 65_536, 1_000)),
        Answer(200, [gzip.compress(b"x" * 8 * OUTPUT_BYTES)], {"Content-Encoding": "gzip"}),
    ],
)
def test_a_huge_reply_is_cut_and_marked(bench, server, answer):
    server.script.append(answer)
    step = bench.do(http="${API}/")
    assert step.output.endswith("x\n[cut: too long to keep]\n")
    assert len(step.output) <= OUTPUT_BYTES


def test_a_header_that_the_server_echoes_is_not_stored(bench, server):
    bench.variables["AUTH"] = "let-me-in-please"
    server.script.append(Answer(403, "let-me-in-please is not allowed"))
    step = bench.do(http={"url": "${API}/", "headers": {"Authorization": "Bearer ${AUTH}"}})
    assert server.requests[0].headers["authorization"] == "Bearer let-me-in-please"
    assert step.error == "the server answered 403 Forbidden: [redacted] is not allowed"
    assert b"let-me-in-please" not in bench.stored()


def test_steps_share_one_client_that_keeps_no_cookies_and_closes_with_the_engine(
    bench, server, monkeypatch
):
    clients, new_client = [], client._new_client
    monkeypatch.setattr(client, "_new_client", lambda: clients.append(new_client()) or clients[-1])
    server.script.append(Answer(200, "", {"Set-Cookie": "session=1; Path=/"}))
    bench.declare({"name": "a", "http": "${API}/"}, {"name": "b", "http": "${API}/"})
    bench.engine.run_until_idle()
    assert clients == []
    assert [bench.emit().state for _ in range(2)] == ["succeeded"] * 2
    assert [request.headers.get("cookie") for request in server.requests] == [None] * 4
    assert [each.is_closed for each in clients] == [False]
    bench.engine.close()
    assert clients[0].is_closed


class SocksStandIn(socketserver.StreamRequestHandler):
    """Accepts one SOCKS 5 CONNECT, and answers the request itself instead of passing it on."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(self.server.greeting)
        if connect := self.rfile.read(10):
            self.server.port = int.from_bytes(connect[-2:])
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")


@pytest.fixture
def set_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda url: monkeypatch.setenv("ALL_PROXY", url)


@pytest.mark.parametrize("greeting", [b"\x05\x00", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
def test_a_socks_proxy_is_used(bench, server, set_proxy, greeting):
    with socketserver.TCPServer(("127.0.0.1", 0), SocksStandIn) as proxy:
        proxy.greeting = greeting
        set_proxy(f"socks5://127.0.0.1:{proxy.server_address[1]}")
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        delivery = bench.do(http="${API}/x")
    assert server.requests == []
    if greeting.startswith(b"HTTP"):
        assert "no answer" in delivery.error
    else:
        assert (delivery.state, f"http://127.0.0.1:{proxy.port}") == ("succeeded", server.origin)


def test_a_kind_of_proxy_that_is_unknown_fails_once(bench, server, set_proxy):
    set_proxy(server.origin.replace("http://", "socks4://me:hunter2@"))
    delivery = bench.do(http="${API}/x")
    assert (delivery.state, server.requests) == ("failed", [])
    assert "ALL_PROXY" in delivery.error
    assert "hunter2" not in delivery.error


def test_a_proxy_in_the_environment_is_used(bench, server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        assert bench.do(http="${API}/x").state == "succeeded"
    assert ([each.target for each in proxy.requests], server.requests) == (
        [f"{server.origin}/x"],
        [],
    )
