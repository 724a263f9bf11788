"""Reads the `alerts` of deployment.yaml."""

from pydantic import TypeAdapter, ValidationError

from rhythms.deployment.documents import Document
from rhythms.deployment.validation import messages
from rhythms.model.errors import ConfigurationError
from rhythms.pipelines import Alerts


def read_alerts(settings: Document) -> Alerts:
    """The alerts that `settings` states, or a `ConfigurationError` with all that is wrong."""
    try:
        keys = {"alerts": settings.keys["alerts"]}
        return TypeAdapter(dict[str, Alerts]).validate_python(keys)["alerts"]
    except ValidationError as error:
        raise ConfigurationError(
            settings.problem(message, path) for path, message in messages(error)
        ) from None
