"""Sources: adapters that read data, so that deadlines follow it. They never write that data."""

from rhythms.sources.bundles import Bundles
from rhythms.sources.certificates import Certificates
from rhythms.sources.command import Command
from rhythms.sources.flow_runs import FlowRuns
from rhythms.sources.registry import Registry
from rhythms.sources.source import Reading, Source

__all__ = ["Bundles", "Certificates", "Command", "FlowRuns", "Reading", "Registry", "Source"]
