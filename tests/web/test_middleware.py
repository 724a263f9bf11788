import re
import time

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.testclient import TestClient

from rhythms import Cron, Engine, InvalidInput, Rhythm
from rhythms.web import Access, create_app
from tests.web.scene import READ_TOKEN, TOKEN, bearer

PAUSE = "/api/rhythms/brief/pause"


@pytest.fixture(autouse=True)
def brief(engine):
    engine.rhythms.put(Rhythm("brief", Cron("0 6 * * *")))


def routes_of(app):
    found = [
        (method, re.sub(r"\{.*?\}", "1", route.path))
        for route in iter_route_contexts(app.routes)
        for method in route.methods
    ]
    assert {("GET", "/"), ("GET", "/metrics"), ("POST", "/api/rhythms/1/pause")} < set(found)
    return found


@pytest.mark.parametrize("headers", [{}, bearer("wrong"), bearer(""), {"Authorization": TOKEN}])
def test_every_route_but_healthz_refuses_a_request_without_a_token(app, stranger, headers):
    routes = [*routes_of(app), ("POST", "/sign-in"), ("POST", "/sign-out"), ("GET", "/docs")]
    answers = {each: stranger.request(*each, headers=headers) for each in routes}
    assert [each for each, got in answers.items() if got.status_code != 401] == [
        ("GET", "/healthz")
    ]
    assert not any("brief" in got.text for got in answers.values())


def test_a_read_only_token_changes_nothing(app, stranger):
    refused = {
        each
        for each in routes_of(app)
        if stranger.request(*each, headers=bearer(READ_TOKEN)).status_code in (401, 403)
    }
    writes = {each for each in routes_of(app) if each[0] != "GET"}
    assert refused == writes - {("POST", "/api/schedules/preview")}
    assert "Run now" not in stranger.get("/rhythms/brief", headers=bearer(READ_TOKEN)).text
    assert "Run now" in stranger.get("/rhythms/brief", headers=bearer(TOKEN)).text


def test_healthz_says_whether_all_is_well_and_nothing_else(engine, stranger):
    down = stranger.get("/healthz")
    engine.run_until_idle()
    up = stranger.get("/healthz")
    assert (down.status_code, down.json()) == (503, {"healthy": False})
    assert (up.status_code, up.json()) == (200, {"healthy": True})


def test_the_sign_in_link_leaves_a_cookie_that_is_not_the_token(stranger):
    answer = stranger.get(f"/rhythms?q=br&token={TOKEN}")
    assert answer.headers["location"] == "/rhythms?q=br"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert TOKEN not in answer.headers["set-cookie"]
    assert stranger.post(PAUSE).status_code == 200
    stranger.post("/sign-out")
    assert stranger.get("/").status_code == 401


def test_the_read_only_token_signs_in_to_read(stranger):
    stranger.post("/sign-in", data={"token": READ_TOKEN})
    assert (stranger.get("/").status_code, stranger.post(PAUSE).status_code) == (200, 403)


def test_a_cookie_ends_with_its_month_or_its_token(engine, stranger, monkeypatch):
    stranger.get(f"/?token={TOKEN}")
    renewed = TestClient(create_app(engine, token="another-token"), cookies=stranger.cookies)
    assert (stranger.get("/").status_code, renewed.get("/").status_code) == (200, 401)
    cookie = {"Cookie": "; ".join(map("=".join, stranger.cookies.items()))}
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert stranger.get("/", headers=cookie).status_code == 401


def test_the_api_takes_no_token_in_its_address(stranger):
    assert stranger.get(f"/api/rhythms?token={TOKEN}").status_code == 401


@pytest.mark.parametrize("to", ["//elsewhere.example", "/\\elsewhere.example", "https://x.example"])
def test_signing_in_never_leads_to_another_host(stranger, to):
    location = stranger.post("/sign-in", data={"token": TOKEN, "to": to}).headers["location"]
    assert re.match(r"/[^/\\]", location)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://testserver:81"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://testserver"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
)
def test_only_our_own_pages_can_write_with_a_cookie(engine, stranger, headers, status):
    stranger.get(f"/?token={TOKEN}")
    assert stranger.post(PAUSE, headers=headers).status_code == status
    assert engine.rhythms.get("brief").state == ("paused" if status == 200 else "active")


def test_it_answers_only_to_its_own_names(engine, monkeypatch):
    monkeypatch.setenv("RHYTHMS_HOSTS", "Ops.example, rhythms:8080")
    client = TestClient(create_app(engine, token=TOKEN), headers=bearer(TOKEN))
    ours = ["ops.example:443", "rhythms", "localhost:1", "127.0.0.1:8080", "[::1]:8080", "[::1]"]
    others = ["rebound.example", "localhost.example", "127.0.0.1.example"]
    got = [client.get("/api/rhythms", headers={"Host": each}).status_code for each in ours + others]
    assert got == [200] * len(ours) + [421] * len(others)


def test_every_answer_has_a_strict_policy(client, stranger):
    for answer in client.get("/"), client.get("/nowhere"), stranger.get("/"):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_request_past_the_limit_is_refused_whether_or_not_it_states_its_size(client):
    chunks = [b" " * (1 << 20)] * 10 + [b" "]
    for content in b"".join(chunks), iter(chunks):
        answer = client.post("/api/signals", content=content)
        assert answer.status_code == 413
        assert "10,485,760 bytes" in answer.json()["error"]


@pytest.mark.parametrize(
    "options", [{}, {"token": ""}, {"token": "a b"}, {"token": TOKEN, "read_token": TOKEN}]
)
def test_an_application_that_would_be_open_or_unusable_is_refused(engine, options):
    with pytest.raises(InvalidInput, match="token"):
        create_app(engine, **options)


def test_the_token_can_be_in_the_deployments_env_file(tmp_path):
    (tmp_path / "rhythms").mkdir()
    (tmp_path / ".env").write_text("RHYTHMS_TOKEN=from-the-env-file\n")
    client = TestClient(create_app(Engine.from_deployment(tmp_path)))
    assert client.get("/", headers=bearer("from-the-env-file")).status_code == 200


def by_role(request):
    return {"admin": Access.FULL, "staff": Access.READ, "yes": True, "no": False}.get(
        request.headers.get("role")
    )


async def by_role_awaited(request):
    return by_role(request)


@pytest.mark.parametrize("authorize", [by_role, by_role_awaited])
def test_a_host_mounts_it_under_a_prefix_with_its_own_check(engine, authorize):
    host = FastAPI()
    host.mount("/ops/time", create_app(engine, authorize=authorize))
    client = TestClient(host)

    def tries(role):
        read = client.get("/ops/time/", headers={"Role": role})
        return read.status_code, client.post(
            f"/ops/time{PAUSE}", headers={"Role": role}
        ).status_code

    assert [tries(role) for role in ("admin", "yes", "staff", "no", "other")] == [
        (200, 200), (200, 200), (200, 403), (403, 403), (403, 403),
    ]  # fmt: skip
    client.headers["Role"] = "admin"
    page = client.get("/ops/time/rhythms/brief").text
    links = re.findall(r'(?:href|src|action|data-url|data-preview)="(/[^"]*)', page)
    assert {link[:10] for link in links} == {"/ops/time/"}
    assert client.get("/ops/time/api/openapi.json").json()["servers"] == [{"url": "/ops/time"}]
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    assert client.post(f"/ops/time{PAUSE}", headers=elsewhere).status_code == 403
