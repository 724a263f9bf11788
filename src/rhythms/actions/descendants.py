"""Finds the processes that have left a command's group, as `timeout` and `setsid` do."""

from contextlib import suppress
from pathlib import Path


def descendant_groups(leader: int) -> set[int]:
    """The process groups in `leader`'s session, and those of their descendants.

    Only Linux has the table of processes as files. Elsewhere there are none.
    """
    children: dict[int, list[int]] = {}
    groups: dict[int, int] = {}
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            process = int(path.name)
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            parent, groups[process], session = map(int, fields[1:4])
            children.setdefault(parent, []).append(process)
            if session == leader:
                found.append(process)
    for process in found:
        found += children.pop(process, ())
    return {groups[process] for process in found}
