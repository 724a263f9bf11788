"""The libraries that only some kinds of schedule need, loaded when one is built."""

from importlib import import_module
from types import ModuleType

from rhythms.schedule import ScheduleError


class MissingExtra(ScheduleError):
    """A schedule that needs a library which is not installed here."""


def require(module: str, purpose: str, field: str | None = None) -> ModuleType:
    """Import `module`, or say what to install for `purpose`."""
    try:
        return import_module(module)
    except ImportError:
        raise MissingExtra(
            f'{purpose} needs an extra: pip install "rhythms-engine[calendars]"', field
        ) from None
