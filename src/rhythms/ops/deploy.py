"""Deploys: recording each origin's versions, and deciding whose declarations are in force."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from rhythms.model.declarations import Declarations
from rhythms.model.programs import earlier_release
from rhythms.model.versions import Versions
from rhythms.store.transaction import Transaction
from rhythms.store.workers import WorkerRow


class Deploy:
    """One process's pass over the versions, inside a transaction that has the deployment's lock.

    `others` are the live workers but for this process's own. `hosted` is the version of each
    origin that this process had before the pass.
    """

    def __init__(
        self, tx: Transaction, others: Sequence[WorkerRow], hosted: Mapping[str, str]
    ) -> None:
        self.others = others
        self._tx = tx
        self._hosted = hosted
        self._stored = tx.origins.all()
        self._origins = dict(self._stored)

    def register(self, declared: Declarations, *, applying: bool) -> Declarations:
        """Record the version of `declared`, and return it under its origin in this deployment."""
        origin = self._origin_of(declared)
        previous = self._hosted.get(origin)
        # A module that declares more while the engine runs is still the code that booted.
        version = previous if previous and declared.program else declared.version
        versions = self._origins.get(origin, Versions())
        if applying or version not in versions.ranks:
            newest = max((r for v in self._origins.values() for r in v.ranks.values()), default=0)
            versions = replace(versions.with_newest(version, newest + 1), program=declared.program)
        if applying:
            versions = replace(versions, seeded=version, applied=True)
        elif previous == versions.seeded != version:
            # The files that were applied have been edited under the running engine.
            versions = replace(versions, applied=False)
        self._origins[origin] = versions
        return replace(declared, origin=origin, version=version)

    def versions(self, declared: Declarations) -> Versions:
        """What is known of the versions of a registered origin."""
        return self._origins[declared.origin]

    def in_force(self, declared: Declarations) -> bool:
        """Whether a registered origin may change what the database holds."""
        booting = self._hosted.get(declared.origin) != declared.version
        live = live_versions(self.others)
        return self.versions(declared).in_force(
            declared.version, live, self._tx.now, booting=booting
        )

    def mark_seeded(self, declared: Declarations, taken_from: Collection[str]) -> None:
        """Record that the database now holds `declared`.

        It also counts as the newest version of the modules that it has `taken` a declaration
        `from`, so that an old replica which still has such a module does not take it back.
        """
        rank = self.versions(declared).rank(declared.version)
        for origin in self._origins.keys() & taken_from:
            self._origins[origin] = self._origins[origin].with_newest(declared.version, rank)
        for origin in self._origins.keys() & {declared.origin, *taken_from}:
            versions = self._origins[origin]
            self._origins[origin] = replace(versions, seeded=declared.version, abandoned_at=None)

    def save(self) -> None:
        self._tx.origins.put(
            {name: each for name, each in self._origins.items() if each != self._stored.get(name)}
        )

    def _origin_of(self, declared: Declarations) -> str:
        """The second program with a module of one name has the origin "module:NAME (2)"."""
        if declared.program is None:
            return declared.origin
        namesakes = {
            name: versions
            for name, versions in self._origins.items()
            if name == declared.origin or name.startswith(f"{declared.origin} (")
        }
        for name, versions in namesakes.items():
            if name in self._hosted or declared.version in versions.ranks:
                return name
        programs = {name: versions.program for name, versions in namesakes.items()}
        names = (f"{declared.origin} ({n})" if n > 1 else declared.origin for n in count(1))
        return earlier_release(declared.program, programs) or next(
            name for name in names if name not in namesakes
        )


def live_versions(workers: Iterable[WorkerRow]) -> set[str]:
    """The versions that `workers` hold, of any origin."""
    return {version for each in workers for version in json.loads(each.versions).values()}
