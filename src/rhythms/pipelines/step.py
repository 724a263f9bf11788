"""A step: a name, one action or a sleep, and when and how often to try."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from rhythms.actions.catalog import ACTION_KEYS, Actions
from rhythms.actions.fields import SCALAR, Name, Span, plain_text, whole_number
from rhythms.actions.keys import Fault
from rhythms.actions.run import Command
from rhythms.actions.templates.template import VARIABLE, Template
from rhythms.pipelines.sleep import Sleep

_KINDS = (*ACTION_KEYS, "sleep")


def _condition(value: object) -> Template:
    text = plain_text(value).strip()
    if VARIABLE.search(text):
        raise ValueError("an expression cannot read ${NAME}; print it in an earlier step")
    condition = Template(text if "{{" in text else f"{{{{ {text} }}}}")
    if not condition.is_expression:
        raise ValueError("must be one expression, as in: steps.check.json.count > 0")
    return condition


class Step(Actions):
    """One named step of a workflow."""

    name: Name
    """Unique in its workflow. The journal and expressions know the step by it."""
    if_: Annotated[str | bool, PlainValidator(_condition), SCALAR] | None = Field(
        default=None, validation_alias="if", serialization_alias="if"
    )
    """An expression. The step is skipped unless it is true."""
    retries: Annotated[int, whole_number(0, 10_000)] | None = None
    """How often to try again. Default: 30 for network actions, 2 for flow, else 0."""
    backoff: Span = "5s"
    """The wait before the first retry. It doubles, up to 15 minutes."""
    timeout: Span | None = None
    """The limit on one attempt. Default: 30s for network actions, 5m for flow, else none."""
    sleep: Sleep | None = None

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        yield from super().faults_among(keys)
        kinds = [key for key in keys if key in _KINDS]
        # An unknown key is most likely the action, misspelt, and has been reported.
        if not kinds and keys.keys() <= set(cls.spellings().values()):
            yield Fault((), f"the step does nothing; give it one of {', '.join(_KINDS)}")
        for extra in kinds[1:]:
            yield Fault((extra,), f"the step already has {kinds[0]}; give {extra} its own step")
        for key in keys:
            if kinds and "run" not in kinds and key in Command.model_fields:
                yield Fault((key,), f"goes only with run, not with {kinds[0]}; remove it")
            if kinds == ["sleep"] and key in ("retries", "backoff", "timeout"):
                yield Fault((key,), "means nothing to a sleep; remove it")
