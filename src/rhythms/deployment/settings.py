"""A deployment's own settings: deployment.yaml, .env, and the variables that override them."""

import io
import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rhythms.deployment.files import is_meant_as_yaml, near_misses, read_text
from rhythms.model.errors import ConfigurationError, InvalidInput, Problem
from rhythms.model.limits import checked_duration
from rhythms.model.template import VARIABLE, checked_text, collecting, unknown_keys, variables_in
from rhythms.schedule import zone_name

if TYPE_CHECKING:
    from dotenv.parser import Binding

SETTINGS_FILES = ("deployment.yaml", "deployment.yml")
VARIABLES_FILE = ".env"
SETTINGS_KEYS = ("name", "description", "timezone", "database", "retention", "alerts")

_SQLITE_URL = re.compile(r"(?P<scheme>sqlite(?:\+\w+)?:///)(?P<path>[^?]+)(?P<query>.*)")


def read_variables(folder: Path, problems: list[Problem]) -> dict[str, str]:
    """The variables that .env sets."""
    path = folder / VARIABLES_FILE
    # A virtual environment often goes by the same name.
    if not path.exists() or path.is_dir():
        return {}
    from dotenv.parser import parse_stream

    try:
        text = read_text(path, VARIABLES_FILE)
    except ConfigurationError as error:
        problems += error.problems
        return {}
    bindings = list(parse_stream(io.StringIO(text)))
    message = "expected NAME=value; check the name, the equals sign and the quotes"
    broken = [
        _problem_at(binding, message)
        for binding in bindings
        if binding.error or (binding.key and binding.value is None) or "\0" in binding.original[0]
    ]
    problems += broken
    return {} if broken else _expanded(bindings, problems)


def _expanded(bindings: Iterable["Binding"], problems: list[Problem]) -> dict[str, str]:
    """The values, with each ${NAME} in them resolved as it is everywhere else in a deployment.

    python-dotenv would prefer the file to the environment, and read what is unset as empty.
    """
    from dotenv.variables import Variable, parse_variables

    environment = {name: value for name, value in os.environ.items() if value}
    values: dict[str, str] = {}
    known = ChainMap(environment, values, dict(os.environ))
    for binding in bindings:
        if binding.key is None or binding.value is None:
            continue
        parts = list(parse_variables(binding.value))
        is_unresolved = any(
            isinstance(part, Variable) and part.default is None and part.name not in known
            for part in parts
        )
        if is_unresolved and binding.key not in environment:
            # Do not name the variable, since what looks like one may be part of a password.
            message = (
                f"{binding.key} uses a ${{NAME}} that is not set; set that above this line or in "
                "the environment, or write ${NAME:-} if it may be empty"
            )
            problems.append(_problem_at(binding, message))
        values[binding.key] = "".join(part.resolve(known) for part in parts)
    return values


def _problem_at(binding: "Binding", message: str) -> Problem:
    text, line = binding.original
    blank_lines = text[: -len(text.lstrip())].count("\n")
    return Problem(message, VARIABLES_FILE, line + blank_lines)


def read_settings(
    folder: Path, variables: Mapping[str, str], problems: list[Problem], *, database: bool
) -> dict[str, Any]:
    """deployment.yaml as arguments of `Deployment`. Its database is read only if `database`."""
    files = [file for file in SETTINGS_FILES if (folder / file).exists()]
    if not files:
        message = (
            "is not read under this name; rename it to deployment.yaml "
            "(or, if it is for something else, make an empty deployment.yaml)"
        )
        strays = near_misses(folder, "deployment")
        problems += [Problem(message, each.name) for each in strays if _is_typo(each.name)]
        return {}
    if len(files) > 1:
        problems.append(Problem(f"{files[0]} is here too; keep one of them", files[1]))
    from rhythms.deployment.documents import read_documents

    documents, found = read_documents(folder, files[0])
    problems += found
    problems += [each.problem("settings are one mapping; join them") for each in documents[1:]]
    if not documents:
        return {}
    keys = documents[0].keys
    faults = unknown_keys(keys, SETTINGS_KEYS)
    faults += variables_in({key: keys.get(key) for key in ("name", "timezone", "retention")})
    readers: dict[str, Callable[[Any], object]] = {
        "name": lambda value: checked_text(value, "name"),
        "timezone": zone_name,
        "retention": _retention,
        "database": lambda value: database_in(folder, _resolved(value, variables)),
    }
    settings = {}
    for key, read in readers.items():
        if keys.get(key) is not None and (database or key != "database"):
            with collecting(faults, key):
                settings[key] = read(keys[key])
    problems += documents[0].problems_of(faults)
    if keys.get("alerts") is not None:
        # It is checked when the workflows are, so that a mistake in it stops nothing else.
        settings["alerts"] = documents[0]
    return settings


def database_in(folder: Path, database: str) -> str:
    """`database`, with the relative path of a SQLite file taken from `folder`."""
    url = _SQLITE_URL.fullmatch(database)
    path = url["path"] if url else database
    if "://" in path or path == ":memory:" or path.startswith("file:"):
        return database
    try:
        absolute = str(folder / Path(path).expanduser())
    except RuntimeError:
        raise InvalidInput("there is no such home folder; write the whole path") from None
    return f"{url['scheme']}{absolute}{url['query']}" if url else absolute


def variable_value(found: re.Match[str], variables: Mapping[str, str]) -> str:
    """The value for a match of `VARIABLE`. One that is not set is refused."""
    if found[0] != f"${{{found[1]}}}":
        raise InvalidInput(f"a variable takes no default or option; write ${{{found[1]}}}")
    if not variables.get(found[1]):
        raise InvalidInput(f"{found[1]} is not set; set it in the environment or in .env")
    return variables[found[1]]


def _is_typo(name: str) -> bool:
    # deployment.prod.yaml is a variant that someone keeps on purpose.
    return is_meant_as_yaml(name) and name.lower().split(".")[1].startswith("y")


def _retention(value: Any) -> timedelta | None:
    if str(value).strip().lower() == "forever":
        return None
    # Thirty seconds of history, where thirty days were meant, would delete the rest.
    if re.fullmatch(r"[0-9.]*", str(value).strip()):
        raise InvalidInput('needs a unit; write a length such as "30d", or "forever"')
    if not (micros := checked_duration(value, "retention")):
        raise InvalidInput('must be longer than zero; to keep everything write "forever"')
    return timedelta(microseconds=micros)


def _resolved(value: object, variables: Mapping[str, str]) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput('must be a path or a URL, such as "postgresql://host/name"')

    resolved = VARIABLE.sub(lambda found: variable_value(found, variables), value.strip())
    if value.startswith("$") and not value.startswith("${"):
        raise InvalidInput("a variable is written with braces, as ${NAME}")
    return resolved
