"""Reads the jobs of APScheduler 3's SQLAlchemy store. Nothing else in Rhythms loads a pickle."""

import copy
import pickle
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy
from apscheduler.triggers.interval import IntervalTrigger

from rhythms.deployment.importers.apscheduler_triggers import trigger_keys
from rhythms.deployment.importers.importing import converting
from rhythms.deployment.importers.jobs import Found, Job
from rhythms.deployment.importers.schedule_keys import duration
from rhythms.deployment.importers.workflow_files import literal
from rhythms.model.errors import InvalidInput
from rhythms.model.secrets import keep_secret, redact


def read_apscheduler(url: str, now: datetime, table: str = "apscheduler_jobs") -> Found:
    """The jobs in `table` of the database at `url`, which is only read.

    Loading a pickle runs whatever code it names, so the database must be one that you trust.
    """
    jobs = []
    for name, pickled in _rows(url, table):
        jobs.append(job := Job(name=name))
        with converting(job):
            _convert(job, _unpickled(pickled), now)
    return Found(
        scheduler="APScheduler",
        jobs=jobs,
        stop="take scheduler.start() out of your program, and restart it",
        imports_code=True,
    )


def _rows(url: str, table: str) -> list[tuple[str, bytes]]:
    schema, _, name = table.rpartition(".")
    columns: list[Any] = [
        sqlalchemy.column("id"),
        sqlalchemy.column("job_state", sqlalchemy.LargeBinary),
    ]
    query = sqlalchemy.select(sqlalchemy.table(name, *columns, schema=schema or None))
    try:
        address = sqlalchemy.make_url(url if "://" in url else f"sqlite:///{url}")
        keep_secret(address.password or "")
        # SQLite would make an empty database.
        if address.get_backend_name() == "sqlite" and not Path(address.database or "").is_file():
            raise InvalidInput("there is no such file; give the url of your SQLAlchemyJobStore")
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            rows = sorted((row.id, row.job_state) for row in connection.execute(query))
    except InvalidInput:
        raise
    except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
        cause = redact(str(getattr(error, "orig", error)).partition("\n")[0])
        raise InvalidInput(
            f"the job store cannot be read: {cause}; check URL and --table"
        ) from None
    if not rows:
        raise InvalidInput(f"{table} has no jobs; check that it is the right job store")
    return rows


def _unpickled(pickled: bytes) -> dict[str, Any]:
    try:
        state: dict[str, Any] = pickle.loads(pickled)
        is_known = state.get("version", 1) == 1 and "trigger" in state
    except ImportError as error:
        raise InvalidInput(
            f'its pickle needs the module "{error.name}"; import from where your program runs'
        ) from None
    except Exception as error:
        # A pickle may raise anything, and its message may quote an argument.
        raise InvalidInput(f"its pickle cannot be loaded ({type(error).__name__})") from None
    if not is_known:
        raise InvalidInput("it was not stored by APScheduler 3")
    return state


def _convert(job: Job, state: dict[str, Any], now: datetime) -> None:
    if state["func"].startswith("__main__:"):
        raise InvalidInput(
            "its function is in the script that was run, whose name is not stored; "
            "move the function to a module, and add the job again"
        )
    due, jitter = state["next_run_time"], _jitter(state["trigger"])
    trigger = _without_jitter(copy.deepcopy(state["trigger"]))
    # An interval counts from its next run, which a job may have been given apart from its trigger.
    if due and type(trigger) is IntervalTrigger and not _is_on_grid(trigger, due):
        trigger.start_date = due
    schedule = trigger_keys(trigger) | _catchup(state)
    job.fire_times = partial(_fire_times, trigger)
    if jitter:
        schedule["jitter"] = duration(jitter)
    if due is None:
        schedule["start_paused"] = True
    elif due <= now:
        owed = f"its run of {due:%Y-%m-%d %H:%M %Z} is overdue, and is not made up for"
        if next(job.fire_times(now), None) is None:
            raise InvalidInput(f"{owed}; call its function yourself if it is still wanted")
        job.notes.append(f'{owed}; for that, use "rhythms run-now"')
    elif not jitter:
        job.fire_times = partial(_from_next_run, trigger, due)

    if state["name"] != state["func"].partition(":")[2]:
        job.keys["description"] = state["name"]
    step = {"name": "job", "call": _call(job, state)}
    job.keys |= {
        "schedule": schedule,
        **_overlap(job, state),
        "at_most_once": True,
        "steps": [step],
    }


def _call(job: Job, state: dict[str, Any]) -> dict[str, Any]:
    call = {"function": state["func"], "args": literal(state["args"])}
    if state["kwargs"]:
        call["with"] = literal(state["kwargs"])
    if any(map(_holds_tuple, (*state["args"], *state["kwargs"].values()))):
        job.notes.append("a tuple in its arguments arrives as a list")
    if state["executor"] != "default":
        job.notes.append(
            f'its executor "{state["executor"]}" is not carried over, so it runs in a thread; '
            'for a process, add "executor: process" to its call'
        )
    return call


def _holds_tuple(value: object) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, tuple) or any(map(_holds_tuple, items))


def _catchup(state: dict[str, Any]) -> dict[str, str]:
    grace = state["misfire_grace_time"]
    if grace is None:
        return {"catchup": "fire_once" if state["coalesce"] else "all"}
    if state["coalesce"]:
        return {"catchup": "skip", "grace": duration(grace)}
    return {"catchup": "all", "grace": duration(grace), "catchup_window": duration(grace)}


def _overlap(job: Job, state: dict[str, Any]) -> dict[str, Any]:
    most = state["max_instances"]
    if most == 1 and state["coalesce"]:
        return {"overlap": "skip"}
    # Without coalescing, "skip" would also drop the ticks that are caught up on together.
    job.notes.append(f"past max_instances={most}, a run waits its turn instead of being dropped")
    return {"overlap": "queue"} if most == 1 else {"overlap": "allow", "concurrency": most}


def _jitter(trigger: Any) -> float:
    own = getattr(trigger, "jitter", None) or 0
    return own + max(map(_jitter, getattr(trigger, "triggers", ())), default=0)


def _without_jitter(trigger: Any) -> Any:
    if getattr(trigger, "jitter", None):
        trigger.jitter = None
    for member in getattr(trigger, "triggers", ()):
        _without_jitter(member)
    return trigger


def _is_on_grid(trigger: Any, due: datetime) -> bool:
    return not (due.astimezone(UTC) - trigger.start_date.astimezone(UTC)) % trigger.interval


def _fire_times(trigger: Any, after: datetime) -> Iterator[datetime]:
    first = trigger.get_next_fire_time(None, after + timedelta(microseconds=1))
    return (each for each in _following(trigger, first) if each > after)


def _from_next_run(trigger: Any, due: datetime, after: datetime) -> Iterator[datetime]:
    return _following(trigger, due) if due > after else _fire_times(trigger, after)


def _following(trigger: Any, fire: datetime | None) -> Iterator[datetime]:
    """`fire` and those after it, asked for as the scheduler asks when each run is on time."""
    while fire is not None:
        yield fire.astimezone(UTC)
        fire = trigger.get_next_fire_time(fire, fire)
