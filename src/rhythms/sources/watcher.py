"""Watches folders to trigger scans. The scan finds what changed, so a false alarm is harmless."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from threading import Event

from watchfiles import watch

log = logging.getLogger("rhythms")

# Seconds between checks that the folders themselves have not been replaced.
CHECK_INTERVAL = 0.25
# The share of one core that polling may use, with and without file notifications.
POLLING_SHARE = 0.01
POLLING_ONLY_SHARE = 0.2


def watch_folders(
    folders: Sequence[str],
    recursive: bool,
    search_seconds: Callable[[], float],
    changed: Callable[[], None],
    stopping: Event,
) -> None:
    """Call `changed` when anything in `folders` may have changed, until `stopping` is set.

    The system gives no notice of a write by another host, or to a link's distant target. So it
    also polls, as often as `search_seconds`, the cost of a search, allows.
    """
    triggered_at, share = 0.0, POLLING_SHARE
    while not stopping.is_set():
        try:
            notified = share == POLLING_SHARE
            for noticed in _changes(folders if notified else (), recursive, stopping):
                pause = max(CHECK_INTERVAL * 1.5, search_seconds() / share)
                if noticed or time.monotonic() - triggered_at >= pause:
                    triggered_at = time.monotonic()
                    changed()
        except FileNotFoundError:
            # A folder went while its watch was being set up.
            stopping.wait(CHECK_INTERVAL)
        except (OSError, RuntimeError, ValueError) as error:
            log.warning("%s cannot be watched, so it is polled: %s", ", ".join(folders), error)
            share = POLLING_ONLY_SHARE


def _changes(folders: Sequence[str], recursive: bool, stopping: Event) -> Iterator[bool]:
    """Yield whether anything changed, at least every interval. Ends when a folder is replaced."""
    identities = _identities(folders)
    if not identities:
        yield True
        while not stopping.wait(CHECK_INTERVAL) and not _identities(folders):
            yield False
        return
    batches = watch(
        *identities,
        watch_filter=None,
        debounce=200,
        stop_event=stopping,
        rust_timeout=int(CHECK_INTERVAL * 1000),
        yield_on_timeout=True,
        recursive=recursive,
        ignore_permission_denied=True,
    )
    with closing(batches):
        for count, batch in enumerate(batches):
            # Report a change at the start, to cover anything before the watch began.
            yield count == 0 or any("/.rhythms/" not in path for _, path in batch)
            # A recreated folder may reuse its inode number, but the watch on it is lost.
            if _identities(folders) != identities or any(path in identities for _, path in batch):
                yield True
                return


def _identities(folders: Sequence[str]) -> dict[str, tuple[int, int]]:
    found = {}
    for folder in map(os.path.realpath, folders):
        try:
            status = os.stat(folder)  # noqa: PTH116
        except OSError:
            continue
        found[folder] = status.st_dev, status.st_ino
    return found
