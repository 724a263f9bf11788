"""Checks a document against a pydantic model, and gives each fault its line."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rhythms.deployment.documents import Document
from rhythms.model.errors import ConfigurationError, Problem

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], document: Document) -> Model:
    """`document` as a `model`, or a `ConfigurationError` with all that is wrong with it."""
    try:
        return model.model_validate(document.keys)
    except ValidationError as error:
        problems = [_problem(fault, document) for fault in error.errors(include_url=False)]
        raise ConfigurationError(problems) from None


def _problem(fault: ErrorDetails, document: Document) -> Problem:
    key = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    return document.problem(f"{key}: {message}" if key else message, fault["loc"])
