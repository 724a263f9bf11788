"""Which database, and which deployment in it, a folder or a URL means."""

import os
from contextlib import closing

from rhythms.deployment import Deployment
from rhythms.model.errors import ConfigurationError, Problem
from rhythms.store.database import open_database
from rhythms.store.store import Store


def locate(deployment: Deployment) -> tuple[str, str]:
    """The database's URL and the deployment's name.

    The default database remembers the name, so the folder can move. Any other needs it stated,
    since a folder called `releases/42` must not become a second deployment that also fires.
    """
    default = f"sqlite:///{deployment.default_database}"
    url, name = deployment.database or default, deployment.name
    place = open_database(url).describe()
    if place == ":memory:":
        return url, name or deployment.folder.name
    if os.path.realpath(place) != os.path.realpath(deployment.default_database):
        if name is None:
            raise _refusal(
                "a deployment with a database of its own choosing must state its name; "
                f"write name: {deployment.folder.name} here, or set RHYTHMS_NAME"
            )
        return url, name
    remembered = deployments_in(url)
    if name is not None and remembered and name not in remembered:
        raise _refusal(
            f'the database of this folder belongs to "{remembered[0]}", and the name "{name}" '
            f"would start again with no history; write name: {remembered[0]}"
        )
    return url, name or next(iter(remembered), deployment.folder.name)


def deployments_in(url: str) -> list[str]:
    """The names of the deployments that a database holds."""
    with closing(Store(open_database(url), "")) as store, store.read(any_format=True) as tx:
        return tx.deployments.names()


def _refusal(message: str) -> ConfigurationError:
    return ConfigurationError([Problem(message, "deployment.yaml")])
