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


@dataclass(frozen=True, slots=True)
class FolderSource:
    """A source from a file. Two that are equal would scan alike."""

    source: Source = field(compare=False)
    fingerprint: str
    workspace: Workspace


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
    sources = {}
    for document, each in read:
        if (name := each.source.name) in taken:
            message = f'name: a source called "{name}" is also added in Python; rename one'
            reader.problems.append(document.problem(message, ["name"]))
        elif name not in twice:
            sources[name] = each
    complete = reader.complete and not reader.problems
    return FolderSources(sources, reader.problems, reader.warnings, complete)


def _source(document: Document, workspace: Workspace) -> FolderSource:
    # Only a deployment with sources pays for importing pydantic.
    from rhythms.deployment.source_keys import SourceKeys
    from rhythms.deployment.validation import validated

    source = validated(SourceKeys, document).source(workspace)
    fingerprint = hashlib.sha256(json.dumps(document.keys, sort_keys=True).encode()).hexdigest()
    return FolderSource(source, fingerprint, workspace)
