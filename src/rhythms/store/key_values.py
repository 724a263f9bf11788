"""The key-value table, `rhythms_notes`: small JSON values of a deployment, by topic and key."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rhythms.store.connection import listed
from rhythms.store.table import Table


class _Pair(NamedTuple):
    key: str
    value: str


class KeyValues(Table):
    __slots__ = ()

    def get(self, topic: str, key: str) -> Any:
        """The value stored under `key`, or None."""
        found = self.db.value(
            """SELECT value FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic AND key = :key""",
            topic=topic,
            key=key,
        )
        return None if found is None else json.loads(found)

    def all(self, topic: str) -> dict[str, Any]:
        """Everything stored under `topic`."""
        found = self.db.rows(
            _Pair,
            """SELECT key, value FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic""",
            topic=topic,
        )
        return {pair.key: json.loads(pair.value) for pair in found}

    def some(self, topic: str, keys: Iterable[str]) -> dict[str, Any]:
        """The values of those of `keys` that are stored."""
        found = self.db.rows(
            _Pair,
            """SELECT key, value FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic AND key @in_texts(keys)""",
            topic=topic,
            keys=listed(keys),
        )
        return {pair.key: json.loads(pair.value) for pair in found}

    def put(self, topic: str, values: Mapping[str, Any]) -> None:
        """Insert or replace values, which must be serialisable as JSON."""
        self.db.run_batch(
            """INSERT INTO rhythms_notes (deployment, topic, key, value)
            SELECT :deployment, :topic, b.key, b.value FROM @batch AS b WHERE true
            ON CONFLICT (deployment, topic, key) DO UPDATE SET value = excluded.value""",
            [_Pair(key, json.dumps(value)) for key, value in sorted(values.items())],
            topic=topic,
        )

    def delete(self, topic: str, keys: Iterable[str]) -> None:
        self.db.run(
            """DELETE FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic AND key @in_texts(keys)""",
            topic=topic,
            keys=listed(keys),
        )
