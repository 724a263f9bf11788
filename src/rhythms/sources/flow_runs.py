"""`flow_runs`: the bundles in the evidence manifests of a Flow project's runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rhythms.model.errors import InvalidInput, Problem
from rhythms.schedule.errors import quoted
from rhythms.sources.bundles import Bundles
from rhythms.sources.claims import parse_json, read_claims
from rhythms.sources.file_search import Found
from rhythms.sources.source import Reading, places_above

FLOW = ".kontourai/flow"
RUNS = f"{FLOW}/runs"
MANIFEST = ("evidence", "manifest.json")
_IN_RUN = "/".join(MANIFEST)


@dataclass(eq=False)
class FlowRuns(Bundles):
    """The claims of every run of the Flow project in `folder`. A run's id is its folder's name."""

    def find(self) -> Found:
        found = Found()
        found.search(f"{self._root}/{RUNS}", RUNS, ("*", *MANIFEST))
        return found

    def read(self, place: str, path: str, content: bytes) -> Reading:
        manifest = parse_json(content)
        entries = manifest.get("evidence") if isinstance(manifest, dict) else None
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise InvalidInput('a manifest is a JSON object with a list of objects as "evidence"')
        run_id = Path(path).parents[1].name
        bundles, refusals = [], []
        for entry in entries:
            if entry.get("kind") == "trust.bundle" and not entry.get("superseded_by"):
                try:
                    bundles.append(read_claims(entry.get("bundle"), self, run_id))
                except InvalidInput as error:
                    refusals.append(f"the evidence {quoted(entry.get('id'))}: {error}")
        faults = refusals + [fault for claims in bundles for fault in claims.faults()]
        return Reading(
            place,
            [deadline for claims in bundles for deadline in claims.deadlines],
            keep=[key for claims in bundles for key in claims.keep],
            problems=[Problem(fault, path) for fault in faults],
            complete=not refusals,
        )

    def watched(self) -> tuple[Sequence[str], bool]:
        return [f"{self._root}/{RUNS}"], True


@dataclass(eq=False)
class BundlesAndRuns(FlowRuns):
    """Whatever `folder` holds: bundles, the folders of runs, or a Flow project."""

    def find(self) -> Found:
        found = Bundles.find(self)
        # The rest of a run's folder is Flow's own, and has copies of bundles that are superseded.
        runs = {
            place.removesuffix(_IN_RUN).rstrip("/")
            for place, (path, _) in found.files.items()
            if _is_manifest(path)
        }
        if runs:
            found.files = {
                place: file
                for place, file in found.files.items()
                if _is_manifest(file[0]) or runs.isdisjoint(places_above(place))
            }
        if os.path.lexists(f"{self._root}/{RUNS}"):
            found.search(f"{self._root}/{RUNS}", RUNS, ("*", *MANIFEST))
        else:
            found.failures.append(Reading.failed(RUNS))
        return found

    def read(self, place: str, path: str, content: bytes) -> Reading:
        if _is_manifest(path):
            return super().read(place, path, content)
        try:
            return Bundles.read(self, place, path, content)
        except InvalidInput:
            # A project is full of JSON that was never meant as a bundle.
            if is_flow_project(self._root) and b'"claims"' not in content:
                return Reading.failed(place)
            raise

    def watched(self) -> tuple[Sequence[str], bool]:
        return Bundles.watched(self)


def is_flow_project(folder: str) -> bool:
    """Whether Flow keeps its state in `folder`."""
    return os.path.lexists(f"{folder}/{FLOW}")


def _is_manifest(path: str) -> bool:
    return path.endswith(f"/{_IN_RUN}")
