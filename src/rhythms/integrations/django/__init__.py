"""The Django app. `engine` is the project's engine, on the project's own database."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rhythms.integrations.django.project import engine

__all__ = ["engine"]

if not TYPE_CHECKING:

    def __getattr__(name):
        # Django imports this package before it is safe to ask for a connection's settings.
        if name != "engine":
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from rhythms.integrations.django.project import engine

        return engine
