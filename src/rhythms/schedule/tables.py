"""A table that fills itself and stays small."""

from typing import ClassVar, TypeVar

Row = TypeVar("Row")


class Table(dict[int, Row]):
    """Rows computed on first use. A hit costs one plain subscript, which no `lru_cache` matches.

    Threads may share one: a race only computes a row twice.
    """

    __slots__ = ()

    most_rows: ClassVar[int]

    def compute(self, key: int) -> Row:
        """The row for `key`."""
        raise NotImplementedError

    def __missing__(self, key: int) -> Row:
        if len(self) >= self.most_rows:
            self.clear()
        row = self[key] = self.compute(key)
        return row
