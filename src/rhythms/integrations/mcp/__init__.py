"""Reminders for an agent, served over the Model Context Protocol."""

from collections.abc import Sequence
from importlib.util import find_spec

from rhythms.app.engine import Engine
from rhythms.app.reminders.allowance import Allowance
from rhythms.app.reminders.operations import Reminders
from rhythms.model.errors import InvalidInput
from rhythms.schedule import Duration


def serve(
    engine: Engine,
    *,
    agent: str = "default",
    signals: Sequence[str] = (),
    quota: int = 100,
    shortest_interval: Duration = "1m",
) -> None:
    """Serve one agent on standard input and output, until the input ends. It fires nothing.

    `signals` are the names or patterns that the agent may emit besides `agent.reminder`.
    """
    allowance = Allowance(agent, signals, quota, shortest_interval)
    if find_spec("mcp") is None:
        raise InvalidInput('mcp needs an extra: pip install "rhythms-engine[mcp]"')
    from rhythms.integrations.mcp.tools import create_server

    create_server(Reminders(engine, allowance)).run()
