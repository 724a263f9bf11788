"""Every action that a step can take. A new one is a module, and a line here."""

from rhythms.actions.action import Action
from rhythms.actions.call import Call
from rhythms.actions.celery import Celery
from rhythms.actions.discord import Discord
from rhythms.actions.emit import Emit
from rhythms.actions.flow import Flow
from rhythms.actions.http.request import Http
from rhythms.actions.notify import Notify
from rhythms.actions.run import Command


class Actions(Command):
    """The key of each action. `run` comes from `Command`, with the keys that stand beside it."""

    call: Call | None = None
    emit: Emit | None = None
    discord: Discord | None = None
    http: Http | None = None
    notify: Notify | None = None
    flow: Flow | None = None
    celery: Celery | None = None

    @property
    def action(self) -> Action:
        """The action whose key is set."""
        return next((value for _, value in self if isinstance(value, Action)), self)


ACTION_KEYS = ("run", *(key for key in Actions.model_fields if key not in Command.model_fields))
