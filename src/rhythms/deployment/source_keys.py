"""The keys of a source in a file, and the source that they stand for."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, WithJsonSchema

from rhythms.actions import Workspace
from rhythms.actions.fields import Name, Span, one_or_more, plain_text, stored_text
from rhythms.actions.keys import Fault, Keys
from rhythms.calendars import SCHEDULE_KEYS, schedule_from_keys
from rhythms.model.deadline import Warn
from rhythms.model.template import VARIABLE, ever_fires, unknown_keys
from rhythms.schedule import Duration, Schedule, parse_duration
from rhythms.sources import Bundles, Certificates, Command, FlowRuns, Source
from rhythms.sources.command import DEFAULT_SCHEDULE, DEFAULT_TIMEOUT

_KINDS = ("bundles", "flow_runs", "certificates", "run")


def _path(value: object) -> str:
    text = stored_text(value)
    if not text.strip() or "\0" in text:
        raise ValueError('must be a path, such as "./evidence"')
    return text


def _argument(value: object) -> str:
    if VARIABLE.search(text := plain_text(value)):
        raise ValueError("a list cannot take a ${NAME}; write a string, for the shell to resolve")
    return text


def _command(value: object) -> str | tuple[str, ...]:
    return tuple(map(_argument, value)) if isinstance(value, list) else plain_text(value)


def _schedule_keys(value: object) -> Mapping[str, Any]:
    keys = {"cron": value} if isinstance(value, str) else value
    if not isinstance(keys, Mapping):
        raise ValueError('must be a cron expression in quotes, or keys such as "every: 90s"')
    if faults := unknown_keys(keys, SCHEDULE_KEYS):
        raise faults[0]
    if not ever_fires(schedule_from_keys(keys, "UTC")):
        raise ValueError("never comes round, as no day fits it; check its days and months")
    return keys


def _lead(value: Any) -> Duration:
    if not (span := parse_duration(value)):
        raise ValueError("must be longer than zero")
    return span


_Path = Annotated[str, PlainValidator(_path), WithJsonSchema({"type": "string"})]


class WarnKeys(Keys):
    """Warnings ahead of each deadline."""

    before: Annotated[tuple[Duration, ...], one_or_more(_lead)]
    """How long before the deadline each goes out, such as [30d, 7d, 1d]."""
    signal: Name
    """The warnings' signal. It must differ from the expiry's."""


class SourceKeys(Keys):
    """A source of deadlines. It has one of bundles, flow_runs, certificates and run."""

    name: Name
    """Unique in the deployment. Its deadlines' keys begin with it."""
    description: Annotated[str, BeforeValidator(stored_text)] | None = None
    """What it is for, for whoever reads the file."""
    bundles: _Path | None = None
    """A folder of TrustBundles."""
    flow_runs: _Path | None = None
    """A Flow project: the folder that holds .kontourai."""
    certificates: Annotated[tuple[str, ...], one_or_more(_path)] | None = None
    """X.509 files: a path, a pattern with *, or a list of them."""
    run: (
        Annotated[
            str | tuple[str, ...], PlainValidator(_command, json_schema_input_type=str | list[str])
        ]
        | None
    ) = None
    """A command that prints JSON Lines of key, at and payload."""
    schedule: (
        Annotated[
            Mapping[str, Any],
            PlainValidator(_schedule_keys, json_schema_input_type=str | dict[str, Any]),
        ]
        | None
    ) = None
    """When the command runs, besides at boot. Default: {every: 5m}."""
    timeout: Span | None = None
    """The limit on one run of the command. Default: 1m."""
    signal: Name | None = None
    """Default: claim.expired, certificate.expired, or for a command the source's name."""
    min_interval: Span | None = None
    """The least time between two fires of one key."""
    warn: WarnKeys | None = None

    @classmethod
    def faults_among(cls, keys: Mapping[str, Any]) -> Iterator[Fault]:
        kinds = [key for key in keys if key in _KINDS]
        # An unknown key is most likely the kind, misspelt, and has been reported.
        if not kinds and keys.keys() <= cls.model_fields.keys():
            yield Fault((), f"the source reads nothing; give it one of {', '.join(_KINDS)}")
        for extra in kinds[1:]:
            yield Fault((extra,), f"the source already has {kinds[0]}; give {extra} its own source")
        for key in ("schedule", "timeout"):
            if key in keys and kinds and "run" not in kinds:
                yield Fault((key,), "goes only with run, since files are watched; remove it")

    def source(self, workspace: Workspace) -> Source:
        """The source, whose paths count from the deployment's folder."""
        options: dict[str, Any] = {"min_interval": self.min_interval}
        if self.signal is not None:
            options["signal"] = self.signal
        if self.warn is not None:
            options["warn"] = Warn(self.warn.before, self.warn.signal)
        if self.certificates is not None:
            return Certificates(self.name, self.certificates, folder=workspace.folder, **options)
        if self.run is not None:
            return Command(
                self.name,
                self.run,
                schedule=self._schedule(workspace.timezone),
                timeout=self.timeout or DEFAULT_TIMEOUT,
                workspace=workspace,
                **options,
            )
        written = os.path.expanduser(self.bundles or self.flow_runs or "")  # noqa: PTH111
        kind = Bundles if self.bundles else FlowRuns
        return kind(self.name, workspace.folder / written, **options)

    def _schedule(self, zone: str) -> Schedule:
        if self.schedule is None:
            return DEFAULT_SCHEDULE
        return schedule_from_keys(self.schedule, zone).in_zone(zone)
