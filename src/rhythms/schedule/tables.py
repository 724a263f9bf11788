"""A small bounded cache with integer keys."""

from typing import ClassVar, TypeVar

Row = TypeVar("Row")


class Table(dict[int, Row]):
    """Rows computed on first use. A hit is a plain dict lookup, which is faster than `lru_cache`.

    Threads may share one: a race only computes a row twice.
    """

    __slots__ = ()

    max_rows: ClassVar[int]

    def compute(self, key: int) -> Row:
        """The row for `key`."""
        raise NotImplementedError

    def __missing__(self, key: int) -> Row:
        if len(self) >= self.max_rows:
            self.clear()
        row = self[key] = self.compute(key)
        return row
