"""The table of origins, which holds the versions that each has had."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from rhythms.model.programs import Program
from rhythms.model.versions import Versions
from rhythms.store.table import Table


class _Row(NamedTuple):
    name: str
    versions: str


class Origins(Table):
    __slots__ = ()

    def all(self) -> dict[str, Versions]:
        rows = self.db.rows(
            _Row, "SELECT name, versions FROM rhythms_origins WHERE deployment = :deployment"
        )
        return {row.name: _decode(row.versions) for row in sorted(rows)}

    def put(self, origins: Mapping[str, Versions]) -> None:
        self.db.run_batch(
            """INSERT INTO rhythms_origins (deployment, name, versions)
            SELECT :deployment, b.name, b.versions FROM @batch AS b WHERE true
            ON CONFLICT (deployment, name) DO UPDATE SET versions = excluded.versions""",
            [_Row(name, json.dumps(asdict(each))) for name, each in sorted(origins.items())],
        )


def _decode(text: str) -> Versions:
    stored = json.loads(text)
    return Versions(**stored | {"program": stored["program"] and Program(*stored["program"])})
