import sys

import pytest

from tests.support.http import Answer, Server


@pytest.fixture
def server(bench):
    with Server() as server:
        address = server.origin.replace("http", "json")
        bench.variables.update(ONE=f"{address}/one", TWO=f"{address}/two")
        yield server


def test_a_notification_arrives_and_its_data_mentions_nobody(bench, server):
    keys = {
        "to": "${ONE}",
        "title": "Backup",
        "body": "@ops {{ signal.payload.text }}",
        "type": "Failure",
    }
    step = bench.do(notify=keys, payload={"text": "<!channel> @here"})
    assert step.state == "succeeded"
    sent = server.requests[0].json
    assert (sent["title"], sent["type"]) == ("Backup", "failure")
    assert sent["message"] == "@ops <!\u200bchannel> @\u200bhere"


def test_a_retry_goes_only_to_the_service_that_failed(bench, server):
    server.script.append(Answer(500))
    run = bench.start({"name": "tell", "notify": {"to": ["${ONE}", "${TWO}"], "body": "hello"}})
    assert run.state == "retrying"
    assert "500" in run.error
    bench.wait("1m")
    assert run.state == "succeeded"
    assert [request.target for request in server.requests] == ["/one", "/two", "/one"]


def test_a_url_that_apprise_cannot_read_fails_at_once_and_is_not_shown(bench):
    step = bench.do(notify={"to": "nosuchservice://private-part", "body": "hello"})
    assert (step.state, "cannot read URL 1" in step.error) == ("failed", True)
    assert b"private-part" not in bench.stored()


def test_a_missing_extra_says_what_to_install(bench, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    step = bench.do(notify={"to": "${ONE}", "body": "hello"})
    assert step.error == 'notify needs an extra: pip install "rhythms-engine[notify]"'
