"""Sources: adapters that turn outside data into deadlines or signals, and never write to it."""

from rhythms.sources.bundles import Bundles
from rhythms.sources.certificates import Certificates
from rhythms.sources.command import Command
from rhythms.sources.files import Files
from rhythms.sources.flow_runs import FlowRuns
from rhythms.sources.pings import Ping
from rhythms.sources.registry import Registry
from rhythms.sources.source import Reading, Source
from rhythms.sources.webhooks import Webhook

__all__ = [
    "Bundles", "Certificates", "Command", "Files", "FlowRuns", "Ping", "Reading", "Registry",
    "Source", "Webhook",
]  # fmt: skip
