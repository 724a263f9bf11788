"""`files`: one signal for each file that is new or has changed, once it has stopped growing."""

import os
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from threading import Event

from rhythms.model.errors import Problem
from rhythms.model.formats import iso
from rhythms.model.limits import checked_duration, checked_name, storable_characters
from rhythms.schedule import Duration
from rhythms.sources.file_search import Found, Patterns, split_patterns, watched_folders
from rhythms.sources.keys import digest
from rhythms.sources.source import Arrival, Reading

FILE_ARRIVED = "file.arrived"
DEFAULT_SETTLE = "5s"


@dataclass(eq=False)
class Files:
    """Emits `signal` for each file that `patterns` match, once it is unchanged for `settle`.

    A relative pattern counts from `folder`. The files are never opened.
    """

    name: str
    patterns: Patterns
    _: KW_ONLY
    folder: str | os.PathLike[str] = "."
    signal: str = FILE_ARRIVED
    settle: Duration = DEFAULT_SETTLE

    def __post_init__(self) -> None:
        checked_name(self.name)
        checked_name(self.signal, "signal")
        self._settle = checked_duration(self.settle, "settle")
        self._searches = split_patterns(self.patterns, self.folder, "files", "inbox/*.csv")
        self._cache: dict[tuple[str, int, int, int], Arrival | Reading] = {}
        self._search_seconds = 0.0

    def scan(self, stopping: Event) -> list[Arrival | Reading]:
        began = time.thread_time()
        found = Found()
        for each in self._searches:
            found.search(each.folder, each.place, each.pattern)
            # A bare folder matches no file, and would otherwise stay silent for ever.
            if os.path.isdir(path := os.path.join(each.folder, *each.pattern)):  # noqa: PTH112, PTH118
                remedy = f'is a folder; write "{each.written.rstrip("/")}/*" for its files'
                found.failures.append(Reading.failed(f"\0{each.written}", Problem(remedy, path)))
        arrivals = {}
        for place, (path, status) in found.files.items():
            stamp = place, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            arrivals[stamp] = self._cache.get(stamp) or self._arrival(place, path, status)
        self._cache = arrivals
        self._search_seconds = time.thread_time() - began
        return [*found.failures, *arrivals.values()]

    def watch(self, changed: Callable[[], None], stopping: Event) -> None:
        """Call `changed` whenever a file may have changed, until `stopping` is set."""
        from rhythms.sources.watcher import watch_folders

        folders, recursive = watched_folders(self._searches)
        watch_folders(folders, recursive, lambda: self._search_seconds, changed, stopping)

    def _arrival(self, place: str, path: str, status: os.stat_result) -> Arrival | Reading:
        if storable_characters(path) != path:
            # A payload could only hold another name, under which no step would find the file.
            return Reading.failed(place, f"the name of {place!r} is not UTF-8; rename the file")
        # A new mode or owner changes the ctime, and must not make the file count as new.
        version = digest(place, status.st_size, status.st_mtime_ns)
        return Arrival(
            place=place,
            version=version,
            occurrence=digest(version, status.st_ctime_ns),
            settle=self._settle,
            signal=self.signal,
            payload={
                "path": path,
                "file": place,
                "name": place.rpartition("/")[2],
                "size": status.st_size,
                "modified_at": iso(status.st_mtime_ns // 1_000),
            },
        )
