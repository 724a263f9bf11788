"""Workflows: receptors made of named steps, which can sleep durably."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rhythms.pipelines.step import Step
    from rhythms.pipelines.workflow import Workflow

__all__ = ["Step", "Workflow"]


def __getattr__(name: str) -> Any:
    # The models bring pydantic and Jinja, which a reader of `journal` should not wait for.
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
