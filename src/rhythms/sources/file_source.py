"""The base of the sources that read files. A file is read again only if it may have changed."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from threading import Event
from typing import NamedTuple

from rhythms.model.errors import InvalidInput, Problem
from rhythms.model.limits import SOURCE_FILE_BYTES
from rhythms.sources.deadline_options import DeadlineOptions
from rhythms.sources.file_search import Found, unreadable
from rhythms.sources.source import Reading

# Some file systems keep time in steps of two seconds, and a second write may fall in the same step.
COARSEST_STAMP_NANOSECONDS = 2_000_000_000


class _CachedFile(NamedTuple):
    # None if the file changed so recently that another write could leave its stat result the same.
    stamp: tuple[int, ...] | None
    content_hash: bytes
    reading: Reading


@dataclass(eq=False)
class FileSource(DeadlineOptions, ABC):
    """A source in which each file is one place."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._cache: dict[str, _CachedFile] = {}
        self._search_seconds = 0.0

    @abstractmethod
    def find(self) -> Found:
        """Its files as they are now."""

    @abstractmethod
    def read(self, place: str, path: str, content: bytes) -> Reading:
        """Parse one file. If this raises `InvalidInput`, the file's deadlines are kept."""

    @abstractmethod
    def watched(self) -> tuple[Sequence[str], bool]:
        """The folders in which a change calls for a scan, and whether their subfolders count."""

    def scan(self, stopping: Event) -> list[Reading]:
        began = time.thread_time()
        found = self.find()
        self._search_seconds = time.thread_time() - began
        known = {}
        for place, (path, status) in found.files.items():
            if stopping.is_set():
                return [Reading.failed("")]
            try:
                known[place] = self._read_cached(place, path, status)
            except OSError as error:
                found.failures.append(unreadable(place, path, error))
        self._cache = known
        return [*found.failures, *(each.reading for each in known.values())]

    def watch(self, changed: Callable[[], None], stopping: Event) -> None:
        """Call `changed` whenever a file may have changed, until `stopping` is set."""
        from rhythms.sources.watcher import watch_folders

        folders, recursive = self.watched()
        watch_folders(folders, recursive, lambda: self._search_seconds, changed, stopping)

    def _read_cached(self, place: str, path: str, status: os.stat_result) -> _CachedFile:
        stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        known = self._cache.get(place)
        if known is not None and known.stamp == stamp:
            return known
        if status.st_size > SOURCE_FILE_BYTES:
            problem = Problem("is larger than the limit of 50 MiB; split it", path)
            return _CachedFile(stamp, b"", Reading.failed(place, problem))
        is_young = abs(time.time_ns() - status.st_ctime_ns) < COARSEST_STAMP_NANOSECONDS
        content = Path(path).read_bytes()
        content_hash = sha256(content).digest()
        if known is not None and known.content_hash == content_hash:
            reading = known.reading
        else:
            try:
                reading = self.read(place, path, content)
            except InvalidInput as error:
                reading = Reading.failed(place, Problem(str(error), path))
        return _CachedFile(None if is_young else stamp, content_hash, reading)
