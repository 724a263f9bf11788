"""Checks a document against a pydantic model, and gives each fault its line."""

from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from rhythms.deployment.documents import Document
from rhythms.model.errors import ConfigurationError

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], document: Document) -> Model:
    """`document` as a `model`, or a `ConfigurationError` with all that is wrong with it."""
    try:
        return model.model_validate(document.keys)
    except ValidationError as error:
        raise ConfigurationError(
            document.problem(message, path) for path, message in messages(error)
        ) from None


def messages(error: ValidationError) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each fault's path of keys, and its message, which begins with the key at fault."""
    for fault in error.errors(include_url=False):
        message = fault["msg"].removeprefix("Value error, ")
        # The line shows which item of a list is meant, so the message needs no index.
        key = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), None)
        is_named = key is None or message.startswith((f"{key} ", f"{key}:", f'"{key}"'))
        yield fault["loc"], message if is_named else f"{key}: {message}"
