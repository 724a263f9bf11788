"""Celery: what is adopted and sent, and the example with a real worker on Redis."""

import random
import runpy
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from celery import Celery, chord, group
from celery.beat import BeatLazyFunc
from celery.schedules import crontab, schedule, solar

from rhythms import ConfigurationError, InvalidInput
from rhythms.actions.celery import task_id
from rhythms.integrations.celery import adopt_beat_schedule, send_task_on
from rhythms.integrations.celery.beat import translate
from rhythms.integrations.celery.names import entry_names
from tests.support.brokers import redis_server
from tests.support.waiting import wait_until

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def app(request):
    with Celery(broker="memory://", backend="cache+memory://", set_as_current=False) as app:
        app.conf.update(timezone="Europe/Berlin", task_default_queue=request.node.name)
        yield app


def sent(app, queue=None):
    """Takes the queue's messages, as (task, args, kwargs)."""
    with app.connection_for_read() as connection:
        waiting = connection.SimpleQueue(queue or app.conf.task_default_queue)
        messages = [waiting.get_nowait() for _ in range(waiting.qsize())]
        for message in messages:
            message.ack()
    return [(each.headers["task"], *each.payload[:2]) for each in messages]


def celerys_fires(app, entry, start, count):
    """When Celery itself finds the entry due, if each fire is on time."""
    now, fires = start.astimezone(app.timezone), []
    entry.app, entry.nowfun = app, lambda: now
    for _ in range(count):
        fires.append(now.astimezone(UTC) + entry.remaining_estimate(now))
        now = fires[-1].astimezone(app.timezone)
    return fires


def our_fires(ours, start, count):
    ticks = ours.occurrences(start)
    return [next(ticks) for _ in range(count)]


def test_a_crontab_fires_when_celery_would(app, clock):
    app.conf.timezone = "Asia/Kolkata"
    choose = random.Random(11).choice
    for _ in range(300):
        entry = crontab(
            minute=choose(["*", "*/15", 7, "50-10", "0,30", [1, 2, 3, 59]]),
            hour=choose(["*", "*/5", 0, "22-2", "9-17/2"]),
            day_of_week=choose(["*", "mon", "fri-mon", "*/2", 0, "sat,sunday"]),
            day_of_month=choose(["*", "1-7", "*/2", 13, "1-31", "28-3"]),
            month_of_year=choose(["*", "*", "*/3", "11-2", 7]),
        )
        start = clock.now() + timedelta(minutes=choose(range(500_000)))
        ours = our_fires(translate(entry, app), start, 12)
        assert ours == celerys_fires(app, entry, start, 12), entry


def test_both_day_fields_must_match(app, clock):
    ours = translate(crontab(0, 9, day_of_week="fri", day_of_month=13), app)
    assert [str(each) for each in our_fires(ours, clock.now(), 2)] == [
        "2027-08-13 07:00:00+00:00",
        "2028-10-13 07:00:00+00:00",
    ]


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("seconds", [10, 60, 90, 3_600, 5_400, 86_400])
def test_an_interval_fires_when_celery_would(app, clock, seconds, relative):
    entry = schedule(seconds, relative)
    ours = translate(entry, app)
    first, *rest = celerys_fires(app, entry, clock.now() + timedelta(seconds=1_234), 5)
    assert our_fires(ours, first, 4) == rest


def test_an_entry_keeps_the_zone_of_its_nowfun(app):
    entry = crontab(0, 9, nowfun=lambda: datetime.now(ZoneInfo("Asia/Tokyo")))
    assert translate(entry, app).timezone == "Asia/Tokyo"
    assert translate(crontab(0, 9), Celery(set_as_current=False)).timezone == "UTC"


def test_entries_are_sent_with_their_arguments_and_options(app, engine, clock):
    @app.task(name="sweep", queue="chores", shared=False)
    def sweep(room):
        pass

    @app.on_after_finalize.connect
    def add(sender, **_):
        sender.add_periodic_task(3_600, sweep.s("hall"), name="hourly sweep")

    counter = iter(range(10))
    app.conf.beat_schedule = {
        "digest": {
            "task": "mail.digest",
            "schedule": crontab(minute=0),
            "args": [BeatLazyFunc(next, counter)],
            "kwargs": {"short": True},
            "options": {"queue": "mail"},
        }
    }
    adopt_beat_schedule(engine, app, prefix="beat.")
    engine.run_until(clock.now() + timedelta(hours=2))
    assert [each.name for each in engine.rhythms.list()] == ["beat.digest", "beat.hourly sweep"]
    assert sent(app, "mail") == [("mail.digest", [n], {"short": True}) for n in (0, 1)]
    assert sent(app, "chores") == [("sweep", ["hall"], {})] * 2


def test_an_entry_that_is_deleted_retires(app, make_engine):
    app.conf.beat_schedule = {name: {"task": name, "schedule": 60} for name in ("new", "old")}
    for exclude in ((), ["old"]):
        engine = make_engine()
        adopt_beat_schedule(engine, app, exclude=exclude)
        engine.apply()
    assert [each.state for each in engine.rhythms.list()] == ["active", "retired"]


@pytest.mark.parametrize(("deadline", "sends"), [(None, 1), (600, 0)])
def test_ticks_that_were_slept_through_go_as_they_would_with_beat(
    app, engine, clock, deadline, sends
):
    app.conf.beat_cron_starting_deadline = deadline
    app.conf.beat_schedule = {"brief": {"task": "brief", "schedule": crontab(0, 6)}}
    adopt_beat_schedule(engine, app)
    engine.run_until_idle()
    clock.advance("3d")
    engine.run_until_idle()
    assert len(sent(app)) == sends


def test_a_nightly_entry_is_sent_after_a_reboot_across_its_minute(app, engine, clock):
    app.conf.beat_schedule = {"backup": {"task": "backup", "schedule": crontab(0, 3)}}
    adopt_beat_schedule(engine, app)
    engine.run_until(datetime(2027, 1, 5, 2, 59, 55, tzinfo=BERLIN))
    engine.stop()
    clock.advance("41s")
    engine.run_until_idle()
    assert sent(app) == [("backup", [], {})]


def test_results_are_still_cleaned_up_where_they_do_not_expire(engine, tmp_path):
    adopt_beat_schedule(engine, Celery(backend=f"file://{tmp_path}", set_as_current=False))
    engine.apply()
    assert engine.rhythms.get("celery.backend_cleanup").description == "at 04:00 every day, UTC"


def test_what_cannot_be_adopted_is_all_named_and_nothing_is_adopted(app, engine):
    class Lunar(schedule):
        pass

    app.conf.beat_schedule = {
        "good": {"task": "t", "schedule": 60},
        "moon": {"task": "t", "schedule": Lunar(60)},
        "typo": {"task": "t", "schedule": 60, "kwarg": {}},
        "text": {"task": "t", "schedule": "daily"},
        "rush": {"task": "t", "schedule": 0.01},
        "week": {"task": "t", "schedule": timedelta(days=7), "relative": True},
        "bare": {"task": "t"},
        "soon": {"task": "t", "schedule": 60, "options": {"expire_seconds": "1m"}},
    }
    with pytest.raises(ConfigurationError) as refusal:
        adopt_beat_schedule(engine, app)
    causes = ["only a crontab", '"kwargs"?', "'daily'", "100ms", "drop relative", "a schedule"]
    causes.append("expire_seconds must be a number")
    for problem, name, cause in zip(
        refusal.value.problems, list(app.conf.beat_schedule)[1:], causes, strict=True
    ):
        assert problem.file == f'beat_schedule["{name}"]'
        assert cause in problem.message
    assert engine.declared == {}


def test_an_entrys_name_is_no_pattern(app, engine, clock):
    app.conf.beat_schedule = {
        "report *": {"task": "everywhere", "schedule": crontab(0, 6)},
        "report eu": {"task": "europe", "schedule": crontab(0, 7)},
    }
    adopt_beat_schedule(engine, app)
    engine.run_until(clock.now() + timedelta(days=1))
    assert [task for task, *_ in sent(app)] == ["everywhere", "europe"]


def test_an_unnamed_entrys_arguments_are_sent_and_not_stored(app, engine, clock):
    sync = app.signature("sync")
    app.add_periodic_task(3_600, sync.clone(kwargs={"api_key": "hunter2"}))
    app.add_periodic_task(3_600, sync.clone([f"customer-{n}" for n in range(40)]))
    app.add_periodic_task(3_600, sync)
    app.add_periodic_task(3_600, sync.clone(["eu"]), name="sync(Europe)")
    adopt_beat_schedule(engine, app)
    engine.run_until(clock.now() + timedelta(hours=1))
    # A name that changed between releases would start its rhythm afresh.
    assert {each.name for each in engine.rhythms.list()} == {
        "sync-aa6af18c",
        "sync-50f225d0",
        "sync()",
        "sync(Europe)",
    }
    tasks = sent(app)
    assert sorted(len(args) for _, args, _ in tasks) == [0, 0, 1, 40]
    assert ("sync", [], {"api_key": "hunter2"}) in tasks
    assert "hunter2" not in "".join(engine.export())


def test_an_unnamed_entry_is_refused_and_excluded_by_a_name_without_its_arguments(app, engine):
    key = app.add_periodic_task(0.01, app.signature("sync", kwargs={"api_key": "hunter2"}))
    with pytest.raises(ConfigurationError, match="sync-aa6af18c") as refusal:
        adopt_beat_schedule(engine, app)
    assert "hunter2" not in str(refusal.value)
    for name in (key, "sync-aa6af18c"):
        adopt_beat_schedule(engine, app, exclude=[name])
    assert engine.declared == {}


def test_no_kind_of_signature_puts_its_arguments_in_a_name(app):
    @app.task(name="sync", shared=False)
    def sync(secret):
        pass

    one = sync.s("hunter2")
    batches = sync.map(["hunter2"]), sync.starmap([["hunter2"]]), sync.chunks([["hunter2"]], 1)
    for each in (one | one, group(one, one), chord([one], one), *batches):
        app.add_periodic_task(60, each)
    names = entry_names(app.conf.beat_schedule).values()
    assert [name.partition("-")[0] for name in names] == [
        f"celery.{kind}" for kind in ("chain", "group", "chord", "map", "starmap", "chunks")
    ]


def test_unnamed_entries_with_lazy_arguments_have_the_same_names_in_every_process():
    apps = [Celery(set_as_current=False), Celery(set_as_current=False)]
    for app in apps:
        assert not app.conf.beat_schedule
        for lazy in (BeatLazyFunc(min, 1, 2), BeatLazyFunc(max, 1, 2)):
            app.add_periodic_task(60, app.signature("sync", [lazy]))
    first, second = (list(entry_names(app.conf.beat_schedule).values()) for app in apps)
    assert first == second
    assert len(set(first)) == 2


def test_an_entry_that_is_disabled_is_no_longer_sent(app, make_engine, clock):
    for enabled in (True, False):
        app.conf.beat_schedule = {
            "kept": {"task": "kept", "schedule": 3_600, "description": "Always on"},
            "trial": {"task": "trial", "schedule": 3_600, "enabled": enabled},
        }
        engine = make_engine()
        adopt_beat_schedule(engine, app)
        engine.run_until(clock.now() + timedelta(hours=1))
        engine.stop()
    assert sorted(task for task, *_ in sent(app)) == ["kept", "kept", "trial"]


@pytest.mark.parametrize("keys", [{"options": {"expire_seconds": 90}}, {"expire_seconds": 90}])
def test_a_task_expires_after_its_entrys_expire_seconds(broker, engine, clock, keys):
    broker.start()
    with Celery(broker=broker.url, set_as_current=False) as app:
        app.conf.beat_schedule = {"poll": {"task": "poll", "schedule": 60} | keys}
        app.conf.result_expires = None
        adopt_beat_schedule(engine, app)
        before = datetime.now(UTC)
        engine.run_until(clock.now() + timedelta(minutes=1))
    [headers] = broker.headers()
    sent_at = datetime.fromisoformat(headers["expires"]) - timedelta(seconds=90)
    assert before <= sent_at <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("scheduler", "named"),
    [
        ("django_celery_beat.schedulers:DatabaseScheduler", "django-celery-beat"),
        ("django", "django-celery-beat"),
        ("redbeat.RedBeatScheduler", "redbeat.RedBeatScheduler"),
    ],
)
def test_a_scheduler_with_a_store_of_its_own_is_refused_by_name(app, engine, scheduler, named):
    app.conf.beat_schedule = {"poll": {"task": "poll", "schedule": 60}}
    app.conf.beat_scheduler = scheduler
    with pytest.raises(ConfigurationError, match=f"this app uses {named}"):
        adopt_beat_schedule(engine, app)
    assert engine.declared == {}


def test_django_celery_beat_is_refused_where_it_is_only_installed(tmp_path, launch):
    (tmp_path / "django_celery_beat").mkdir()
    (tmp_path / "django_celery_beat/__init__.py").touch()
    script = """
import celery, django.conf, rhythms
from rhythms.integrations.celery import adopt_beat_schedule
django.conf.settings.configure(INSTALLED_APPS=["django_celery_beat"])
django.setup()
adopt_beat_schedule(rhythms.Engine(":memory:"), celery.Celery(broker="memory://"))
"""
    process = launch(tmp_path, "-c", script)
    assert process.wait(60) == 1
    assert "this app uses django-celery-beat" in process.log.read_text()


def test_a_signal_becomes_a_task_whose_fixed_arguments_no_payload_changes(app, engine):
    send_task_on(engine, "user.*", app.signature("greet", ["hi"], {"admin": False}))
    engine.emit("user.joined", {"user": 42, "admin": True})
    engine.run_until_idle()
    assert sent(app) == [("greet", ["hi"], {"user": 42, "admin": False})]


def test_an_immutable_signature_takes_nothing_from_the_payload(app, engine):
    send_task_on(engine, "user.*", app.signature("recount", ["users"], immutable=True))
    engine.emit("user.joined", {"user": 42})
    engine.run_until_idle()
    assert sent(app) == [("recount", ["users"], {})]


def test_a_payload_that_the_task_cannot_take_fails_at_once(app, engine):
    @app.task(shared=False)
    def greet(user):
        pass

    send_task_on(engine, "user.joined", greet)
    engine.emit("user.joined", {"usr": 42})
    engine.run_until_idle()
    (delivery,) = engine.deliveries.list("failed")
    assert "unexpected keyword argument 'usr'" in delivery.error


def test_a_name_or_a_chain_is_refused_with_what_to_write(app, engine):
    for task in ("greet", app.signature("a") | app.signature("b")):
        with pytest.raises(InvalidInput, match=r"app\.signature"):
            send_task_on(engine, "user.joined", task)


@pytest.fixture
def broker(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


def test_the_example_outlasts_its_broker_and_two_beats_send_each_task_once(
    broker, example, launch, make_engine, clock, monkeypatch
):
    folder = example("celery")
    monkeypatch.setenv("BROKER_URL", broker.url)
    monkeypatch.syspath_prepend(folder)
    declared = runpy.run_path(str(folder / "beat.py"))["engine"]
    app = sys.modules.pop("tasks").app
    first, second = make_engine(), make_engine()
    for engine in (first, second):
        engine.include(declared)

    joined = first.emit("user.joined", {"user": "u42"})
    first.run_until_idle()
    assert [each.state for each in first.deliveries.list()] == ["retrying"]
    first.stop()

    broker.start()
    options = ["--pool", "solo", "--without-mingle", "--without-gossip", "--loglevel", "info"]
    worker = launch(folder, "-m", "celery", "-A", "tasks", "worker", *options)
    with first, second, app:
        clock.set(datetime(2027, 2, 1, 7, 30, tzinfo=BERLIN))
        (tick,) = wait_until(lambda: first.signals.list("first-monday-report"))
        wait_until(lambda: len(first.deliveries.list("succeeded")) == 2)
        results = [task_id(joined, "tasks.welcome"), task_id(tick.id, "first-monday-report")]
        wait_until(lambda: all(app.backend.get_state(each) == "SUCCESS" for each in results), 60)
        assert [app.backend.get_result(each) for each in results] == [
            "welcomed u42",
            "made the monthly report",
        ]
    assert worker.log.read_text().count("] received") == 2


@pytest.mark.parametrize("event", sorted(solar._all_events))
def test_solar_fires_when_celery_would(app, clock, event):
    entry = solar(event, 40.4, -3.7)
    ours = translate(entry, app)
    for start in (clock.now() + timedelta(days=days, hours=3) for days in range(0, 365, 30)):
        [theirs] = celerys_fires(app, entry, start, 1)
        assert abs(ours.next_occurrence(theirs - timedelta(hours=6)) - theirs).seconds < 120


def test_a_one_off_entry_is_sent_once_whatever_restarts(app, make_engine, clock):
    app.conf.beat_schedule = {"launch": {"task": "launch", "schedule": 60, "one_off": True}}
    for _ in range(2):
        engine = make_engine()
        adopt_beat_schedule(engine, app)
        engine.run_until(clock.now() + timedelta(minutes=5))
        engine.stop()
    assert (sent(app), engine.rhythms.get("launch").state) == ([("launch", [], {})], "paused")
