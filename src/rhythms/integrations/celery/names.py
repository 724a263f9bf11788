"""The names under which beat entries are adopted."""

import re
from collections import Counter
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

# The kinds of signature that print themselves in a way of their own, by the task that each sends.
_CANVAS = {"celery.chain": "chain", "celery.chord": "chord", "celery.group": "group"}
# An object's default repr holds its address, which differs in each process.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def entry_names(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """The name of each entry, by its key in `beat_schedule`.

    Celery keys an entry that has no name by its call, as in `sync(api_key='...')`. Arguments may be
    secret and of any length, and a name is stored and shown, so a hash stands for them.
    """
    names, seen = {}, Counter[str]()
    for key, entry in entries.items():
        if _spells_its_arguments(key, entry):
            digest = blake2b(_ADDRESS.sub("", key).encode(), digest_size=4).hexdigest()
            name = f"{entry['task']}-{digest}"
            seen[name] += 1
            names[key] = name if seen[name] == 1 else f"{name}-{seen[name]}"
        else:
            names[key] = key
    return names


def _spells_its_arguments(key: str, entry: Mapping[str, Any]) -> bool:
    from celery import signature

    task, args, kwargs = entry.get("task"), entry.get("args") or (), entry.get("kwargs") or {}
    if not task or not (args or kwargs):
        return False
    call = {"task": task, "args": args, "kwargs": kwargs, "options": {}}
    return key == repr(signature(call | {"subtask_type": _CANVAS.get(task)}))
