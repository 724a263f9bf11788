"""JSON Schemas of a deployment's files, so that editors complete and check them."""

from collections.abc import Callable
from typing import Any

from rhythms.calendars import SCHEDULE_KEYS
from rhythms.calendars.solar_events import TWILIGHTS
from rhythms.model.errors import InvalidInput
from rhythms.model.limits import NAME_LENGTH
from rhythms.model.rhythm import DURATION_SCHEMA, OPTIONS

Schema = dict[str, Any]


def schema(kind: str) -> Schema:
    """The schema of one of the `KINDS` of file."""
    if kind not in KINDS:
        raise InvalidInput(f'there is no schema "{kind}"; write one of {", ".join(KINDS)}', "kind")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **KINDS[kind]()}


def _template_file() -> Schema:
    name = {"type": "string", "minLength": 1, "maxLength": NAME_LENGTH}
    keys = {"name": name | {"description": "Unique in the deployment."}, **_rhythm_keys()}
    template = _mapping(keys) | {"required": ["name"]}
    return _one_or_many("Rhythms template", template, {"Schedule": _mapping(_schedule_keys())})


def _workflow_file() -> Schema:
    from rhythms.pipelines import Workflow

    workflow = Workflow.model_json_schema()
    # The model leaves a schedule's keys to the template's reader, so it cannot list them.
    workflow["properties"]["schedule"]["anyOf"] = [_key("string"), _mapping(_rhythm_keys())]
    definitions = workflow.pop("$defs") | {"Schedule": _mapping(_schedule_keys())}
    return _one_or_many("Rhythms workflow", workflow, definitions)


def _source_file() -> Schema:
    from rhythms.deployment.source_keys import SourceKeys

    source = SourceKeys.model_json_schema()
    source["properties"]["schedule"]["anyOf"] = [_key("string"), _mapping(_schedule_keys())]
    grace = _duration("How late the job may report. Default: 5m.")
    ping = _mapping(_schedule_keys() | {"grace": grace})
    source["properties"]["ping"]["anyOf"] = [_key("string"), ping]
    definitions = source.pop("$defs") | {"Schedule": _mapping(_schedule_keys())}
    return _one_or_many("Rhythms source", source, definitions)


def _settings_file() -> Schema:
    from rhythms.pipelines import Alerts

    alerts = Alerts.model_json_schema()
    definitions = alerts.pop("$defs")
    # An alert has a message of its own, so an action needs only its address.
    for action, address in (("Notify", "to"), ("Discord", "webhook")):
        keys = definitions[action] | {"required": [address]}
        definitions[action] = {"anyOf": [{"type": "string"}, keys]}
    keys = {
        "name": _key("string", "The deployment's name in the database. Default: the folder's."),
        "description": _key("string", "What it is for, for whoever reads the file."),
        "timezone": _key("string", "The IANA zone of schedules that state none. Default: UTC."),
        "database": _key("string", "A SQLite path or a URL. It may hold ${NAME}."),
        "retention": _key("string", "How long history is kept.", "30d", "forever"),
        "alerts": alerts | {"type": ["object", "null"]},
    }
    settings = _mapping(keys) | {"type": ["object", "null"], "$defs": definitions}
    return {"title": "Rhythms deployment", **settings}


KINDS: dict[str, Callable[[], Schema]] = {
    "template": _template_file,
    "workflow": _workflow_file,
    "source": _source_file,
    "deployment": _settings_file,
}


def _rhythm_keys() -> Schema:
    emits = {
        "signal": _key("string", "The signal's name. Default: the rhythm's."),
        "payload": _key("object", "JSON that every signal carries."),
    }
    return {
        "description": _key("string", "What it is for, for whoever reads the file."),
        **_schedule_keys(),
        "emits": _key("string object", "A signal's name, or its name and payload.") | _keys(emits),
        **{key: _option(key) for key in OPTIONS if key not in SCHEDULE_KEYS},
    }


def _schedule_keys() -> Schema:
    exceptions = {
        "dates": _key("array string", "Dates and ranges of dates."),
        "weekdays": _key("array string", "Days of the week.", ["sat", "sun"]),
        "holidays": _key("array string", "A country, region or market.", "DE-BY", "NYSE"),
        "windows": _key("array string", "Times of each day.", "22:00-06:00"),
        "move": _key("string", "Move a tick to a working day instead.", "next", "previous"),
    }
    entrainment = {
        "sun": _key("string", "The event to follow.", "sunrise", "sunset", "noon", *TWILIGHTS),
        "latitude": _key("number", "Degrees north, for the sun."),
        "longitude": _key("number", "Degrees east, for the sun."),
        "signal": _key("string", "The signal whose time of day the phase drifts toward."),
        "gain": _key("number", "The fraction of the way that one cue pulls. Default: 0.3."),
        "max_shift": _duration("The most that one cue moves the phase. Default: 20m."),
        "offset": _duration("Added to the event's time. It may be negative."),
        "earliest": _key("string", "The earliest time of day.", "05:30"),
        "latest": _key("string", "The latest time of day.", "08:00"),
    }
    member = {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/Schedule"}]}
    return {
        "cron": _key("string", "A cron expression, in quotes.", "0 6 * * *"),
        "seconds": _key("boolean", "Whether cron has six fields, seconds first."),
        "period": _key("string", "The cycle's length.", "hourly", "daily", "weekly", "monthly"),
        "phase": _key("string integer", "Where in its period it ticks.", "06:00", "mon 06:00"),
        "every": _duration("A fixed interval."),
        "anchor": _key(
            "string", "An interval's first tick, or what it follows.", "last_run", "last_end"
        ),
        "at": _key("string", "A single instant.", "2027-03-01T09:00Z"),
        "rrule": _key("string", "An RFC 5545 recurrence rule.", "FREQ=WEEKLY;INTERVAL=2"),
        "on_calendar": _key("string", "A systemd calendar event.", "Mon..Fri *-*-* 06:30"),
        "business_day": _key("integer string", "Which working day of each month.", 3, -1),
        "holidays": _key("array string", "Whose working days business_day counts.", "US", "NYSE"),
        "schedules": _key("array", "Several schedules in one rhythm.") | {"items": member},
        "except": _key("array string object", "When not to tick.") | _keys(exceptions),
        "starts": _key("string", "No tick comes before this date or instant."),
        "ends": _key("string", "No tick comes after this date or instant."),
        "timezone": _key("string", "An IANA zone. Default: the deployment's.", "Europe/Berlin"),
        "entrainment": _option("entrainment") | _keys(entrainment),
    }


def _key(types: str, description: str = "", *examples: object) -> Schema:
    # Choices are examples and not an enum, because they are read in any letter case.
    key = {"description": description, "examples": list(examples)}
    return {"type": [*types.split(), "null"], **{name: each for name, each in key.items() if each}}


def _duration(description: str) -> Schema:
    return {**DURATION_SCHEMA, "description": description}


def _option(key: str) -> Schema:
    return {**OPTIONS[key].kind.schema, "description": OPTIONS[key].description}


def _keys(properties: Schema) -> Schema:
    return {"properties": properties, "additionalProperties": False}


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", **_keys(properties)}


def _one_or_many(title: str, declaration: Schema, definitions: Schema) -> Schema:
    one = {"$ref": "#/$defs/Declaration"}
    return {
        "title": title,
        "anyOf": [one, {"type": "array", "items": one}, {"type": "null"}],
        "$defs": {"Declaration": declaration, **definitions},
    }
