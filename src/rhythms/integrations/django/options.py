"""The project's settings, as the engine needs them."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS

from rhythms.model.errors import did_you_mean
from rhythms.model.retention import UNSTATED, Retention

IN_MEMORY = ":memory:"

# Django hands these to the driver beside the parameters of the connection itself.
_FOR_THE_DRIVER = {"context", "cursor_factory", "prepare_threshold"}


class Options(NamedTuple):
    """The `RHYTHMS` setting, whose keys are these in capitals."""

    timezone: str
    database: str = DEFAULT_DB_ALIAS
    deployment: str = "default"
    retention: Retention = UNSTATED
    permission: str = "rhythms.operate"


def project_options() -> Options:
    """The `RHYTHMS` setting. Its zone defaults to the project's."""
    stated = getattr(settings, "RHYTHMS", {})
    if not isinstance(stated, Mapping):
        raise ImproperlyConfigured(f"RHYTHMS must be a dictionary, not {stated!r}")
    given = {"TIMEZONE": settings.TIME_ZONE or "UTC", **stated}
    known = [name.upper() for name in Options._fields]
    for key in given:
        if key not in known:
            hint = did_you_mean(key.upper(), known) or f"; its keys are {', '.join(known)}"
            raise ImproperlyConfigured(f'RHYTHMS: the key "{key}" is unknown{hint}')
    options = Options(**{key.lower(): value for key, value in given.items()})
    if options.database not in settings.DATABASES:
        raise ImproperlyConfigured(
            f"RHYTHMS: DATABASE must be an alias in DATABASES: {', '.join(settings.DATABASES)}"
        )
    return options


def database_url(connection: Any) -> str:
    """Where one of Django's connections leads, for connections of the engine's own."""
    if connection.vendor == "sqlite":
        name = connection.settings_dict["NAME"]
        path = str(name).removeprefix("file:").partition("?")[0]
        return IN_MEMORY if connection.is_in_memory_db() else f"sqlite:///{path}"
    if connection.vendor != "postgresql":
        raise ImproperlyConfigured(
            f'Rhythms needs SQLite or PostgreSQL, and the database "{connection.alias}" is '
            f'{connection.display_name}; name another in RHYTHMS = {{"DATABASE": …}}'
        )
    given = connection.get_connection_params()
    parameters = {key: given[key] for key in given if key not in _FOR_THE_DRIVER}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        parameters["options"] = f"{parameters.get('options', '')} -c role={escaped}"
    return f"postgresql://?{urlencode(parameters, quote_via=quote)}"
