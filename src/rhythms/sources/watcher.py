"""Hints that files have changed. A scan decides what did, so a needless hint costs only time."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from threading import Event

from watchfiles import watch

log = logging.getLogger("rhythms")

# Seconds between two looks at the folders themselves.
BEAT = 0.25
# The share of one core that polling may take, whether or not the system gives notice of changes.
POLLING_SHARE = 0.01
UNAIDED_POLLING_SHARE = 0.2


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
    hinted_at, share = 0.0, POLLING_SHARE
    while not stopping.is_set():
        try:
            aided = share == POLLING_SHARE
            for noticed in _notices(folders if aided else (), recursive, stopping):
                pause = max(BEAT * 1.5, search_seconds() / share)
                if noticed or time.monotonic() - hinted_at >= pause:
                    hinted_at = time.monotonic()
                    changed()
        except FileNotFoundError:
            # A folder went while its watch was being set up.
            stopping.wait(BEAT)
        except (OSError, RuntimeError, ValueError) as error:
            log.warning("%s cannot be watched, so it is polled: %s", ", ".join(folders), error)
            share = UNAIDED_POLLING_SHARE


def _notices(folders: Sequence[str], recursive: bool, stopping: Event) -> Iterator[bool]:
    """At each beat or sooner, whether anything happened. It ends when a folder is replaced."""
    identities = _identities(folders)
    if not identities:
        yield True
        while not stopping.wait(BEAT) and not _identities(folders):
            yield False
        return
    batches = watch(
        *identities,
        watch_filter=None,
        debounce=200,
        stop_event=stopping,
        rust_timeout=int(BEAT * 1000),
        yield_on_timeout=True,
        recursive=recursive,
        ignore_permission_denied=True,
    )
    with closing(batches):
        for count, batch in enumerate(batches):
            # The first beat stands for whatever happened before the watch began.
            yield count == 0 or any("/.rhythms/" not in path for _, path in batch)
            # A folder that is deleted and made again may get its old number, but not its watch.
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
