"""The table of notes: small things that a deployment remembers, by topic and key."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rhythms.store.connection import listed
from rhythms.store.table import Table


class _Note(NamedTuple):
    key: str
    value: str


class KeyValues(Table):
    __slots__ = ()

    def get(self, topic: str, key: str) -> Any:
        """The value noted under `key`, or None."""
        found = self.db.value(
            """SELECT value FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic AND key = :key""",
            topic=topic,
            key=key,
        )
        return None if found is None else json.loads(found)

    def all(self, topic: str) -> dict[str, Any]:
        """Everything noted under `topic`."""
        found = self.db.rows(
            _Note,
            """SELECT key, value FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic""",
            topic=topic,
        )
        return {note.key: json.loads(note.value) for note in found}

    def put(self, topic: str, notes: Mapping[str, Any]) -> None:
        """Note values that JSON can hold."""
        self.db.run_batch(
            """INSERT INTO rhythms_notes (deployment, topic, key, value)
            SELECT :deployment, :topic, b.key, b.value FROM @batch AS b WHERE true
            ON CONFLICT (deployment, topic, key) DO UPDATE SET value = excluded.value""",
            [_Note(key, json.dumps(value)) for key, value in sorted(notes.items())],
            topic=topic,
        )

    def delete(self, topic: str, keys: Iterable[str]) -> None:
        self.db.run(
            """DELETE FROM rhythms_notes
            WHERE deployment = :deployment AND topic = :topic AND key @in_texts(keys)""",
            topic=topic,
            keys=listed(keys),
        )
