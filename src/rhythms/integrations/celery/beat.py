"""Adopting a Celery app's `beat_schedule`."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from rhythms.actions.action import NETWORK_RETRIES
from rhythms.app.decorators import Receptors
from rhythms.app.engine import Engine
from rhythms.calendars import schedule_from_keys
from rhythms.deployment.importers.celery_schedules import celery_keys
from rhythms.integrations.celery.names import entry_names
from rhythms.integrations.celery.sending import sender
from rhythms.model.errors import ConfigurationError, InvalidInput, Problem, did_you_mean
from rhythms.model.signal import Signal
from rhythms.schedule import Schedule, ScheduleError

_KEYS = (
    *("task", "schedule", "args", "kwargs", "options", "relative"),
    # These come from django-celery-beat, and stay in the settings of a project that has left it.
    *("enabled", "expire_seconds", "description", "one_off"),
)
_OWN_SCHEDULERS = ("celery.beat.PersistentScheduler", "celery.beat.Scheduler")


def adopt_beat_schedule(
    receptors: Receptors, app: Any, *, prefix: str = "", exclude: Iterable[str] = ()
) -> None:
    """Declare a rhythm and a receptor for each entry that Celery beat would send for `app`.

    Both are called `prefix` and the entry's name. If any entry that is not in `exclude` cannot be
    adopted, none is, and the error names them all.
    """
    module, left_out = sys._getframe(1).f_globals["__name__"], set(exclude)
    adopted, problems = Receptors(), []
    entries = _entries(app)
    for key, name in entry_names(entries).items():
        entry = entries[key]
        if left_out.isdisjoint((key, name)) and entry.get("enabled", True):
            try:
                _adopt(adopted, receptors, app, f"{prefix}{name}", entry, module)
            except (InvalidInput, ScheduleError) as error:
                problems.append(Problem(str(error), f'beat_schedule["{name}"]'))
    if problems:
        raise ConfigurationError(problems)
    receptors.include(adopted)


def translate(given: Any, app: Any, *, relative: bool = False) -> Schedule:
    """The schedule with the fire times of one of `app`'s."""
    return schedule_from_keys(celery_keys(given, app, relative=relative))


def _entries(app: Any) -> dict[str, Mapping[str, Any]]:
    from celery.schedules import crontab

    _import_tasks(app)
    app.finalize()
    _refuse_other_schedulers(app)
    entries = dict(app.conf.beat_schedule)
    if app.conf.result_expires and not app.backend.supports_autoexpire:
        # Beat adds this entry by itself. Without it, stored results would pile up for good.
        cleanup = {"schedule": crontab(0, 4), "options": {"expires": 12 * 3600}}
        entries.setdefault("celery.backend_cleanup", {"task": "celery.backend_cleanup", **cleanup})
    return entries


def _refuse_other_schedulers(app: Any) -> None:
    """Another scheduler has a store of its own, in which entries are added, edited and disabled."""
    given = app.conf.beat_scheduler
    scheduler = f"{given.__module__}.{given.__name__}" if isinstance(given, type) else str(given)
    django = sys.modules.get("django.apps")
    # The scheduler is often chosen on beat's command line, so the installed app is the only sign.
    installed = [each.name for each in django.apps.app_configs.values()] if django else []
    if "django_celery_beat" in (*installed, scheduler.partition(".")[0]) or scheduler == "django":
        name, setting = "django-celery-beat", "INSTALLED_APPS and beat_scheduler"
        remedy = 'convert them with "rhythms import-celery-beat"'
    elif scheduler.replace(":", ".") not in _OWN_SCHEDULERS:
        name, setting = scheduler, "beat_scheduler"
        remedy = "copy those that you need into beat_schedule"
    else:
        return
    message = (
        f"this app uses {name}, whose stored entries cannot be adopted; "
        f"{remedy}, and then remove it from {setting}"
    )
    raise ConfigurationError([Problem(message)])


def _import_tasks(app: Any) -> None:
    """The modules of tasks hold their options, and may add entries."""
    django = sys.modules.get("django.apps")
    if django is not None and django.apps.loading and not django.apps.ready:
        # Celery's own discovery sets Django up, which cannot be done while that is under way.
        from django.utils.module_loading import autodiscover_modules

        autodiscover_modules("tasks")
        for module in app.loader.default_modules:
            app.loader.import_task_module(module)
    else:
        app.loader.import_default_modules()


def _adopt(
    into: Receptors, owner: Receptors, app: Any, name: str, entry: Mapping[str, Any], module: str
) -> None:
    from celery.beat import BeatLazyFunc
    from celery.schedules import crontab

    for key in entry:
        if key not in _KEYS:
            raise InvalidInput(f'the key "{key}" is unknown{did_you_mean(key, _KEYS)}')
    if not entry.get("task") or entry.get("schedule") is None:
        raise InvalidInput("an entry needs a task and a schedule")

    def evaluated(value: Any) -> Any:
        return value() if isinstance(value, BeatLazyFunc) else value

    def arguments(_: Signal) -> tuple[list[Any], dict[str, Any]]:
        keywords = {key: evaluated(value) for key, value in (entry.get("kwargs") or {}).items()}
        return [evaluated(value) for value in entry.get("args") or ()], keywords

    send = sender(app, entry["task"], name, arguments, _options(entry), module)
    is_crontab = isinstance(entry["schedule"], crontab)
    into.scheduled(
        translate(entry["schedule"], app, relative=bool(entry.get("relative"))),
        name=name,
        retries=NETWORK_RETRIES,
        # While a one-off task waits for the broker, no later tick may queue behind it.
        overlap="skip" if entry.get("one_off") else None,
        catchup_window=(is_crontab and app.conf.beat_cron_starting_deadline) or None,
    )(_once(send, owner, name) if entry.get("one_off") else send)


def _once(send: Callable[[Signal], str], owner: Receptors, name: str) -> Callable[[Signal], str]:
    """`send`, which then pauses its rhythm, as django-celery-beat disables a one-off task."""
    if not isinstance(owner, Engine):
        raise InvalidInput("a one_off entry pauses itself; adopt it on the Engine itself")

    @wraps(send)
    def send_and_pause(signal: Signal) -> str:
        identity = send(signal)
        owner.rhythms.pause(name)
        return identity

    return send_and_pause


def _options(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The entry's options as `apply_async` takes them, which passes over `expire_seconds`."""
    options = dict(entry.get("options") or {})
    if seconds := options.pop("expire_seconds", entry.get("expire_seconds")):
        if not isinstance(seconds, int | float) or seconds < 0:
            raise InvalidInput(f"expire_seconds must be a number of seconds, not {seconds!r}")
        options["expires"] = seconds
    return options
