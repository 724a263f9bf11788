"""Finds what "module:name" stands for, looking in the deployment's folder first."""

import re
import sys
from functools import reduce
from hashlib import blake2b
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from rhythms.actions.action import ActionFailed
from rhythms.model.errors import did_you_mean

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"


def reference(value: object) -> str:
    """`value`, if it has the form "module:name"."""
    if not isinstance(value, str) or not re.fullmatch(f"{_DOTTED}:{_DOTTED}", value):
        raise ValueError('must be "module:name", as in "jobs:backup" for backup in jobs.py')
    module, _, name = value.partition(":")
    if module.endswith(".py"):
        raise ValueError(f'a module goes without its ".py"; write "{module[:-3]}:{name}"')
    return value


def import_object(target: str, folder: Path) -> Any:
    """The object that `target` names. What the module itself raises is left to the caller."""
    module_name, _, name = target.partition(":")
    try:
        module = _import(module_name, str(folder.absolute()))
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ActionFailed(
            f'there is no module "{module_name}"; put it in the deployment\'s folder',
            permanent=True,
        ) from None
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        hint = did_you_mean(name, dir(module))
        raise ActionFailed(f'{module_name} has no "{name}"{hint}', permanent=True) from None


def _import(name: str, folder: str) -> ModuleType:
    if folder not in sys.path:
        # It goes last, so that a file in the folder cannot replace a library of the engine's.
        sys.path.append(folder)
    if name not in sys.modules:
        invalidate_caches()
    top = name.partition(".")[0]
    here = PathFinder.find_spec(top, [folder]) if top != "__main__" else None
    usual = find_spec(top) if here and here.origin else None
    if here and usual and usual.origin != here.origin:
        # A library or another deployment has the name, so this folder's goes under its own.
        package = f"rhythms_folder_{blake2b(folder.encode(), digest_size=6).hexdigest()}"
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [folder]
        sys.modules.setdefault(package, module_from_spec(spec))
        name = f"{package}.{name}"
    return import_module(name)
