"""Reads sources/*.yaml."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rhythms.deployment.documents import Document
from rhythms.deployment.folder import Deployment
from rhythms.deployment.layout import SOURCES
from rhythms.deployment.loader import Reader
from rhythms.model.errors import Problem

if TYPE_CHECKING:
    from rhythms.actions import Workspace
    from rhythms.sources import Source
    from rhythms.sources.endpoint import Endpoint


@dataclass(frozen=True, slots=True)
class FolderSource:
    """A source from a file. Two that are equal would scan alike."""

    source: Source | Endpoint = field(compare=False)
    fingerprint: str
    workspace: Workspace
    warning: Problem | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class FolderSources:
    """The valid sources by name. `complete` means that no problem kept any from loading."""

    sources: Mapping[str, FolderSource]
    problems: Sequence[Problem]
    warnings: Sequence[Problem]
    complete: bool


def read_sources(
    deployment: Deployment, workspace: Workspace, taken: Collection[str] = ()
) -> FolderSources:
    """The folder's sources, whose data is not looked at. Python has `taken` some names."""
    reader = Reader(deployment.folder, workspace.environment())
    read = reader.read(SOURCES, lambda document: _source(document, workspace))
    twice = reader.refuse_duplicates("source", ((where, each.source.name) for where, each in read))
    sources: dict[str, FolderSource] = {}
    for document, each in read:
        if (name := each.source.name) in taken:
            message = f'name: a source called "{name}" is also added in Python; rename one'
            reader.problems.append(document.problem(message, ["name"]))
        elif name not in twice:
            if fault := _shared_secret(each, sources):
                reader.problems.append(document.problem(fault, ["secret"]))
            else:
                sources[name] = each
                reader.warnings += [each.warning] if each.warning else []
    complete = reader.complete and not reader.problems
    return FolderSources(sources, reader.problems, reader.warnings, complete)


def _shared_secret(new: FolderSource, others: Mapping[str, FolderSource]) -> str | None:
    from rhythms.sources.endpoint import shared_secret

    return shared_secret(new.source, (each.source for each in others.values()))


def _source(document: Document, workspace: Workspace) -> FolderSource:
    # Only a deployment with sources pays for importing pydantic.
    from rhythms.deployment.source_keys import SourceKeys
    from rhythms.deployment.validation import validated

    keys = validated(SourceKeys, document)
    source, warning = keys.source(workspace), None
    # It is no error, since `check` and `apply` often run where the secrets are not.
    if keys.secret is not None and getattr(source, "secret", None) is None:
        warning = document.problem(
            f'secret: {keys.secret} is not set, so "{keys.name}" will refuse every call; '
            "put it in the deployment's .env file or in the environment",
            ["secret"],
        )
    fingerprint = hashlib.sha256(json.dumps(document.keys, sort_keys=True).encode()).hexdigest()
    return FolderSource(source, fingerprint, workspace, warning)
