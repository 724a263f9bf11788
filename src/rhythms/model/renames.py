"""Which receptors a new version has renamed, so that no signal is handled under both names."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rhythms.model.receptor import Receptor, ReceptorRow


class Rename(NamedTuple):
    """`new` takes the place of `old`.

    A rename that is `stated`, by `renamed_from`, moves everything of `old`. An inferred one may be
    unrelated code for the same signals, so it moves only the deliveries that have not started.
    """

    old: str
    new: str
    stated: bool


def find_renames(
    stored: Mapping[str, ReceptorRow], declared: Mapping[str, Receptor], gone: Collection[str]
) -> list[Rename]:
    """The renames that `declared` makes. `gone` are the active receptors that it leaves out."""
    renames: dict[str, Rename] = {}
    for name, receptor in declared.items():
        old, row = stored.get(receptor.renamed_from or ""), stored.get(name)
        successor = stored.get(row.renamed_to or "") if row else None
        if row and successor and successor.retired_at is None and successor.name not in declared:
            # This is a rollback, which undoes the rename in the way that it was made.
            renames[successor.name] = Rename(successor.name, name, bool(row.rename_stated))
        if old and old.name not in declared and (old.renamed_to, old.rename_stated) != (name, 1):
            renames[old.name] = Rename(old.name, name, stated=True)

    removed, added = defaultdict(list), defaultdict(list)
    for name in set(gone) - renames.keys():
        removed[frozenset(json.loads(stored[name].patterns))].append(name)
    for name in declared.keys() - {each.new for each in renames.values()} if removed else ():
        if name not in stored or stored[name].retired_at is not None:
            added[frozenset(declared[name].patterns)].append(name)
    inferred = [
        Rename(names[0], added[patterns][0], stated=False)
        for patterns, names in removed.items()
        # Tasks have no patterns, so nothing says that one has taken another's place.
        if patterns and len(names) == len(added[patterns]) == 1
    ]
    return [*renames.values(), *inferred]
