"""Builds a `Rhythm` from plain keys, which come from a YAML file, a command or a request."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from typing import Any

from rhythms.calendars import SCHEDULE_KEYS, schedule_from_keys
from rhythms.model.entrainment import Cue
from rhythms.model.errors import InvalidInput, did_you_mean
from rhythms.model.limits import NESTING, checked_name, encode_payload, unquoted
from rhythms.model.rhythm import OPTIONS, Rhythm
from rhythms.schedule import Schedule, ScheduleError, zone_name
from rhythms.schedule.errors import quoted

TEMPLATE_KEYS = tuple(dict.fromkeys(("name", "description", *SCHEDULE_KEYS, "emits", *OPTIONS)))
EMITS_KEYS = ("signal", "payload")
CUE_KEYS = tuple(each.name for each in fields(Cue) if each.init)

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*+)[^{}]*+\}")

# Hints for keys that other schedulers use, which a spelling suggestion would not find.
_HINTS = {
    "tz": 'write "timezone"',
    "interval": 'write "every"',
    "time": 'write "phase"',
    "schedule": 'write "cron", "period", "every" or "at" beside the name',
    "signal": 'put it under "emits"',
    "payload": 'put it under "emits"',
    "enabled": 'to stop a rhythm for a while, use "rhythms pause", or "start_paused"',
    **dict.fromkeys(("steps", "run", "command", "on"), "it belongs to a workflow, in workflows/"),
}


class TemplateError(InvalidInput):
    """All that is wrong with a template. Each of the `faults` has a dotted key as its `field`."""

    def __init__(self, faults: Iterable[InvalidInput]) -> None:
        self.faults = list(faults)
        super().__init__("\n".join(map(str, self.faults)), self.faults[0].field)


def rhythm_from_keys(keys: Mapping[str, Any], default_timezone: str | None = None) -> Rhythm:
    """The rhythm that `keys` declare, or a `TemplateError`. A key set to None is left out.

    An instant with no offset is read in the template's own zone, else in `default_timezone`.
    """
    faults = unknown_keys(keys, TEMPLATE_KEYS, hints=_HINTS)
    given = {key: keys[key] for key in TEMPLATE_KEYS if keys.get(key) is not None}
    if not isinstance(given.pop("description", ""), str):
        faults.append(InvalidInput("description must be text; put it in quotes", "description"))
    faults += variables_in(given)
    with collecting(faults, "name"):
        name = checked_text(given.get("name"), "name")
    signal, payload = _emits(given.get("emits"), faults)
    entrainment = given.get("entrainment")
    cue = None
    if isinstance(entrainment, Mapping) and "sun" not in entrainment:
        cue = _cue(given.pop("entrainment"), faults)
    schedule = _schedule(given, default_timezone, faults)
    if cue is not None and schedule is not None:
        with collecting(faults, "entrainment"):
            cue.check(schedule)
    # `entrainment` is an option and a schedule's key too, and has been read above.
    options = {key: unquoted(given[key]) for key in OPTIONS if key in given.keys() - SCHEDULE_KEYS}
    for key, value in options.items():
        with collecting(faults, key):
            OPTIONS[key].encode(_single(value, key), key)
    if faults or schedule is None:
        raise TemplateError(faults)
    return Rhythm(name, schedule, signal, payload, entrainment=cue, **options)


def ever_fires(schedule: Schedule) -> bool:
    """Whether `schedule` has a tick at any time, past or future."""
    return schedule.next_micros(0) is not None or schedule.previous_micros(1) is not None


def unknown_keys(
    keys: Iterable[object],
    known: Collection[str],
    within: str = "",
    hints: Mapping[str, str] | None = None,
) -> list[InvalidInput]:
    """A fault for each of `keys` that is not `known`, which suggests what was meant."""
    faults = []
    for key in keys:
        if key not in known:
            word = str(key).strip().lower()
            remedy = f"; {hints[word]}" if hints and word in hints else did_you_mean(word, known)
            message = f"{quoted(f'{within}{key}')} is not a known key"
            remedy = remedy or f"; the keys are {', '.join(known)}"
            faults.append(InvalidInput(message + remedy, f"{within}{key}"))
    return faults


def variables_in(value: object, path: tuple[str, ...] = ()) -> Iterator[InvalidInput]:
    """A fault for each `${NAME}` within `value`, which is going to be stored."""
    if isinstance(value, str):
        if found := VARIABLE.search(value):
            field = ".".join(path)
            yield InvalidInput(
                f"{field}: ${{{found[1]}}} is not resolved here, because this value is stored; "
                "write the value itself, or use the variable in a workflow's step",
                field,
            )
    elif isinstance(value, Mapping | list) and len(path) <= NESTING + 1:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from variables_in(item, (*path, str(key)))


def checked_text(value: object, field: str) -> str:
    """`value` as a name, with the remedy for a name that YAML read as something else."""
    if value is None:
        raise InvalidInput(f'{field} is missing; add one, such as "{field}: morning.pulse"', field)
    if isinstance(value, int | float):
        raise InvalidInput(f"{field} must be text; put it in quotes", field)
    return checked_name(_single(value, field), field)


@contextmanager
def collecting(faults: list[InvalidInput], key: str = "") -> Iterator[None]:
    """Catch an error into `faults`, with its field at or under `key`. A field gets one error."""
    try:
        yield
    except (InvalidInput, ScheduleError) as error:
        own = error.field or ""
        field = own if not key or own.partition(".")[0] == key else f"{key}.{own}".rstrip(".")
        message = str(error)
        if own and message.startswith((f"{own} ", f"{own}:")):
            message = field + message.removeprefix(own)
        elif field:
            message = f"{field}: {message}"
        if not any(fault.field == field for fault in faults):
            faults.append(InvalidInput(message, field or None))


def _single(value: Any, field: str) -> Any:
    if isinstance(value, Mapping | list):
        raise InvalidInput(f"{field} must be a single value, not a list or mapping", field)
    return value


def _emits(emits: object, faults: list[InvalidInput]) -> tuple[str | None, Any]:
    if not isinstance(emits, Mapping):
        with collecting(faults, "emits"):
            if isinstance(emits, list):
                raise InvalidInput('a rhythm emits one signal; give its name, or "signal:"')
            return None if emits is None else checked_text(emits, "emits"), None
        return None, None
    faults += unknown_keys(emits, EMITS_KEYS, "emits.")
    signal, payload = emits.get("signal"), emits.get("payload")
    with collecting(faults, "emits"):
        if signal is not None:
            checked_text(signal, "signal")
    with collecting(faults, "emits"):
        encode_payload(payload)
    return signal, payload


def _cue(keys: Mapping[str, Any], faults: list[InvalidInput]) -> Cue | None:
    if "signal" not in keys:
        message = 'entrainment needs "sun" or "signal", to say what the phase follows'
        faults.append(InvalidInput(message, "entrainment"))
        return None
    faults += unknown_keys(keys, CUE_KEYS, "entrainment.")
    given = {key: keys[key] for key in CUE_KEYS if keys.get(key) is not None}
    required = (each.name for each in fields(Cue) if each.init and each.default is MISSING)
    with collecting(faults, "entrainment"):
        if missing := [key for key in required if key not in given]:
            raise InvalidInput(f"following a signal needs {' and '.join(missing)} too")
        return Cue(**{key: _single(value, key) for key, value in given.items()})
    return None


def _schedule(
    given: Mapping[str, Any], default_timezone: str | None, faults: list[InvalidInput]
) -> Schedule | None:
    keys = {key: given[key] for key in SCHEDULE_KEYS if key in given}
    if "timezone" in keys:
        stated, keys["timezone"] = keys["timezone"], "UTC"
        with collecting(faults):
            keys["timezone"] = zone_name(stated)
    with collecting(faults):
        schedule = schedule_from_keys(keys, default_timezone)
        if not ever_fires(schedule.in_zone(default_timezone or "UTC")):
            raise InvalidInput(
                "this schedule never fires, as no day fits it; check its days and months",
                next(key for key in SCHEDULE_KEYS if key in keys),
            )
        return schedule
    return None
