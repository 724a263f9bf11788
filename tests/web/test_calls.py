"""Tasks, through the API and on the dashboard."""

import pytest

from rhythms import Rate
from tests.web.scene import READ_TOKEN, bearer


@pytest.fixture
def database(any_database):
    return any_database


@pytest.fixture(autouse=True)
def export(engine):
    @engine.task(rate=Rate(1, "1h", shared="vendor"))
    def export(tenant: int, note: str = "") -> dict:
        return {"tenant": tenant, "note": note}

    engine.apply()
    return export


def test_a_call_is_started_once_and_its_result_is_waited_for(client, engine, stranger):
    body = {"name": "export", "arguments": {"tenant": 7}, "key": "export:7"}
    assert stranger.post("/api/calls", json=body, headers=bearer(READ_TOKEN)).status_code == 403
    once = {"Idempotency-Key": "first"}
    call = client.post("/api/calls", json=body, headers=once).json()["id"]
    assert client.get(f"/api/calls/{call}?wait=0.01").json()["state"] == "waiting"
    with engine:
        found = client.get(f"/api/calls/{call}?wait=30").json()
    assert (found["arguments"], found["result"]) == ({"tenant": 7}, {"tenant": 7, "note": ""})
    assert client.post("/api/calls", json=body, headers=once).json()["id"] == call
    assert client.get("/api/calls?key=export:7").json()["items"] == [found]
    refused = client.post("/api/calls", json=body | {"arguments": {"tenant": "7"}})
    assert (refused.status_code, refused.json()["field"]) == (422, "tenant")


def test_pages_show_a_call_and_mask_its_secrets(client, engine, export, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "shown-on-a-page")
    done = export.using(key="<b>7").enqueue(7, "shown-on-a-page")
    export.enqueue(8)
    export.schedule("nightly", "0 3 * * *", 9, "shown-on-a-page")
    engine.run_until_idle()
    paths = [f"/calls/{done.id}", "/search?q=<b>7", "/runs", "/tasks", "/replicas", "/signals", "/"]
    paths += [f"/signals/{done.id}", "/rhythms/nightly", "/api/signals", "/api/rhythms/nightly"]
    pages = {path: client.get(path).raise_for_status().text for path in paths}
    assert pages[paths[0]].count("[redacted]") == 2
    assert f"/runs/{done.status().id}" in pages["/search?q=<b>7"]
    assert "waits for the rate &#34;vendor&#34; of 1 in 1h" in pages["/runs"]
    assert "of 1 in 1h" in pages["/tasks"]
    assert "of 1 in 1h" in pages["/replicas"]
    for path, text in pages.items():
        assert "shown-on-a-page" not in text, path
        assert "<b>7" not in text or path.startswith("/api"), path
        assert ">rhythms.call" not in text, path


def test_metrics_count_calls(client, engine, export):
    export.enqueue_many([(7,), (8,)])
    export.using(delay="1h").enqueue(9)
    engine.run_until_idle()
    metrics = client.get("/metrics").text
    assert 'rhythms_recent_fires{cause="call",deployment="default"} 3.0' in metrics
    assert 'rhythms_recent_outcomes{deployment="default",state="succeeded"} 1.0' in metrics
    assert 'rhythms_deliveries{deployment="default",state="waiting"} 1.0' in metrics
    engine.clock.advance("30m")
    engine.run_until_idle()
    assert 'rhythms_healthy{deployment="default"} 1.0' in client.get("/metrics").text
