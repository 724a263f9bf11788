import socket
import sys

from celery import Celery

from rhythms.actions.celery import send_task, task_id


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
