"""What a step does. Each action is one module, and one line in `catalog`."""

from rhythms.actions.workspace import Workspace

__all__ = ["Workspace"]
