import socket
import sys

import pytest
from celery import Celery

from rhythms.actions.celery import send_task, task_id
from tests.support.brokers import dead_broker, redis_server


@pytest.fixture
def broker(tmp_path):
    with redis_server(tmp_path) as server:
        server.start()
        yield server


def take(queue):
    with Celery(broker="memory://").connection_for_read() as connection:
        message = connection.SimpleQueue(queue).get_nowait()
        message.ack()
    return message.headers["task"], message.headers["id"], *message.payload[:2]


def test_a_task_is_sent_with_its_arguments(bench):
    keys = {"broker": "memory://", "task": "digest", "queue": "mail"}
    keys |= {"args": ["{{ signal.payload.user }}"], "kwargs": {"weekly": True}}
    step = bench.do(celery=keys, payload={"user": 42})
    assert take("mail") == ("digest", step.output, [42], {"weekly": True})


def test_an_app_in_the_folder_routes_its_own_task(bench, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (bench.folder / "billing_tasks.py").write_text(
        "from celery import Celery\n"
        "app = Celery(broker='memory://', set_as_current=False)\n"
        "@app.task(name='bill', queue='billing', shared=False)\n"
        "def bill(): pass"
    )
    step = bench.do(celery={"app": "billing_tasks:app", "task": "bill"})
    assert take("billing") == ("bill", step.output, [], {})


def test_the_id_is_derived_from_the_signals():
    app = Celery(broker="memory://", set_as_current=False)
    for signal in ("a", "a", "b"):
        send_task(app, "digest", signal, options={"queue": "ids"})
    first, again, other = (take("ids")[1] for _ in range(3))
    assert first == again == task_id("a", "digest") != other


def test_an_eager_app_needs_no_broker():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app = Celery(broker=f"amqp://127.0.0.1:{closed.getsockname()[1]}//", set_as_current=False)
        app.conf.task_always_eager, ran = True, []

        @app.task(name="note", shared=False)
        def note(user):
            ran.append(user)

        send_task(app, "note", "a", args=[42])
    assert ran == [42]


def test_a_broker_that_is_down_is_retried(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        broker = f"amqp://user:hunter2-hunter2@127.0.0.1:{closed.getsockname()[1]}//"
        step = bench.do(celery={"broker": broker, "task": "digest"})
    assert step.state == "retrying"
    assert "the broker cannot be reached" in step.error
    assert b"hunter2" not in bench.stored()


def test_the_last_broker_of_a_failover_list_is_reached(bench, broker):
    with dead_broker() as first, dead_broker() as second:
        step = bench.do(celery={"broker": f"{first};{second};{broker.url}", "task": "digest"})
    assert [each["id"] for each in broker.headers()] == [step.output]


@pytest.mark.parametrize("strategy", ["round-robin", "shuffle"])
def test_an_app_fails_over_from_a_broker_that_never_answers(broker, strategy):
    with dead_broker(silent=True) as first, Celery(set_as_current=False) as app:
        app.conf.update(broker_url=[first, broker.url], broker_failover_strategy=strategy)
        sent = send_task(app, "digest", "a", timeout=0.5)
    assert [each["id"] for each in broker.headers()] == [sent]


def test_a_failover_list_that_is_all_down_is_retried(bench):
    with dead_broker() as first, dead_broker() as second:
        step = bench.do(celery={"broker": f"{first};{second}", "task": "digest"})
    assert step.state == "retrying"
    assert "the broker cannot be reached" in step.error


@pytest.mark.parametrize("variable", ["BROKER_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"])
def test_a_steps_own_broker_wins_over_celerys_variables(bench, broker, monkeypatch, variable):
    with dead_broker() as other:
        monkeypatch.setenv(f"CELERY_{variable}", other)
        step = bench.do(celery={"broker": broker.url, "task": "digest"})
    assert [each["id"] for each in broker.headers()] == [step.output]


@pytest.mark.parametrize("url", ["redis:/cache", ";memory://"])
def test_a_broker_that_is_no_url_fails_and_nothing_is_sent(bench, monkeypatch, url):
    sendings = []
    monkeypatch.setattr("rhythms.actions.celery.send_task", lambda *a, **_: sendings.append(a))
    monkeypatch.setenv("QUEUE_AT", url)
    step = bench.do(celery={"broker": "${QUEUE_AT}", "task": "digest"})
    assert (step.state, sendings) == ("failed", [])
    assert "broker must be a URL" in step.error
