"""Booting: reading every origin, and seeding the database with what they declare."""

import logging
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from rhythms.app.context import Context
from rhythms.app.declaring import Declared
from rhythms.app.origins import Origin
from rhythms.app.sourcing import Sourcing
from rhythms.engine import seeding
from rhythms.engine.seeding import Change
from rhythms.model.declarations import Declarations, origin_in_words
from rhythms.model.errors import ConfigurationError, Problem
from rhythms.model.ids import random_id
from rhythms.model.limits import encode_payload
from rhythms.model.machine import this_machine
from rhythms.model.receptor import Receptor
from rhythms.model.signal import Cause, Fire
from rhythms.model.trouble import BOOTED
from rhythms.store.database import open_database
from rhythms.store.store import Store
from rhythms.store.transaction import Transaction

log = logging.getLogger("rhythms")


class Seeding(Enum):
    """How much a pass may change."""

    # Any problem refuses the whole pass.
    APPLY = auto()
    DRY_RUN = auto()
    # A problem refuses the pass only if its origin has never been seeded.
    BOOT = auto()
    RELOAD = auto()
    # Declarations are still being made, so nothing is retired.
    ADD = auto()
    # Only the receptors that the database lacks are stored.
    NONE = auto()


@dataclass(slots=True)
class Seeded:
    """What a pass changed, what it could not use, and what the process can now host."""

    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    receptors: dict[int, Receptor] = field(default_factory=dict)


class _Undo(Exception):
    """Rolls a dry run back."""


def seed(
    context: Context,
    files: Sequence[Origin],
    code: Iterable[Declared],
    sourcing: Sourcing,
    mode: Seeding,
    worker_id: int | None = None,
) -> Seeded:
    """Bring the database in line with what `files` and `code` declare, in one transaction."""
    store, zone = context.store, context.zone
    # The write below upgrades an older database, so a pass that is refused leaves it as it was.
    with store.read(any_format=mode is not Seeding.DRY_RUN) as tx:
        known = tx.notes.all("origins")
        counts = {origin: len(tx.rhythms.names_of(origin)) for origin in known}
        is_new = store.deployment not in tx.deployments.names()

    result, declared = Seeded(), from_code(code)
    fingerprints: dict[str, str] = {}
    unread: set[str] = set()
    for each in files:
        prints = each.fingerprints() if mode is not Seeding.NONE else {}
        unchanged = bool(prints) and all(
            known.get(o) == [p, counts.get(o)] for o, p in prints.items()
        )
        templates = mode is not Seeding.NONE and (
            mode in (Seeding.APPLY, Seeding.DRY_RUN) or not unchanged
        )
        fingerprints |= prints
        for loaded in each.load(templates=templates):
            declared.append(loaded.declarations)
            result.warnings += loaded.warnings
            unread |= set() if templates else {loaded.declarations.origin}

    declared = without_duplicates(declared)
    _refuse(declared, known, mode)
    if mode is Seeding.DRY_RUN and is_new:
        store = Store(open_database(":memory:"), store.deployment, store.clock)
    with suppress(_Undo), store.write() as tx:
        tx.deployments.lock()
        declared = _without(declared, seeding.contested(tx, declared))
        _refuse(declared, known, mode)
        result.problems = [problem for each in declared for problem in each.problems]
        result.origins = [*(each.origin for each in declared), *sourcing.origins()]
        result.changes = _write(tx, zone, declared, mode, unread, fingerprints, worker_id)
        if mode is not Seeding.NONE:
            retire = mode is not Seeding.ADD and not result.problems
            retire &= all(each.complete for each in declared)
            result.changes += sourcing.seed(tx, result.origins, retire=retire)
        ids = {row.name: row.id for row in tx.receptors.all()}
        result.receptors = {ids[r.name]: r for each in declared for r in each.receptors}
        if mode is Seeding.DRY_RUN:
            raise _Undo
    return result


def announce_boot(store: Store) -> None:
    """Emit `rhythms.booted`, saying whether it is the first since the machine itself booted."""
    with store.write() as tx:
        if tx.deployments.routes().receivers(BOOTED):
            host, machine = socket.gethostname(), this_machine()
            first = tx.notes.get("boots", host) != machine
            tx.notes.put("boots", {host: machine})
            payload = encode_payload({"host": host, "first_since_host_boot": first})
            tx.publish([Fire(random_id(tx.now), BOOTED, Cause.EMIT, tx.now, payload=payload)])


def from_code(code: Iterable[Declared]) -> list[Declarations]:
    """What Python has declared, by module."""
    modules: dict[str, list[Declared]] = {}
    for each in code:
        modules.setdefault(each.origin, []).append(each)
    return [
        Declarations(origin, [d.rhythm for d in own if d.rhythm], [d.receptor for d in own])
        for origin, own in modules.items()
    ]


def without_duplicates(declared: Sequence[Declarations]) -> list[Declarations]:
    """`declared`, with a problem in place of each name that an earlier origin has."""
    owners: dict[tuple[str, str], str] = {}
    result = []
    for each in declared:
        problems = {}
        for key in each.names():
            if owners.setdefault(key, each.origin) != each.origin:
                other = origin_in_words(owners[key])
                message = f'the {key[0]} "{key[1]}" is also declared by {other}; rename one'
                problems[key] = Problem(message, each.places.get(key[1], each.origin))
        result += _without([each], problems)
    return result


def _without(
    declared: Sequence[Declarations], problems: dict[tuple[str, str], Problem]
) -> list[Declarations]:
    if not problems:
        return list(declared)
    return [
        replace(
            each,
            rhythms=[r for r in each.rhythms if ("rhythm", r.name) not in problems],
            receptors=[r for r in each.receptors if ("receptor", r.name) not in problems],
            problems=[*each.problems, *(problems[key] for key in each.names() if key in problems)],
        )
        for each in declared
    ]


def _refuse(declared: Sequence[Declarations], known: Iterable[str], mode: Seeding) -> None:
    strict = mode in (Seeding.APPLY, Seeding.DRY_RUN)
    booting = mode in (Seeding.BOOT, Seeding.NONE)
    if any(
        each.problems and (strict or (booting and each.origin not in known)) for each in declared
    ):
        raise ConfigurationError(problem for each in declared for problem in each.problems)


def _write(
    tx: Transaction,
    zone: str,
    declared: Sequence[Declarations],
    mode: Seeding,
    unread: set[str],
    fingerprints: dict[str, str],
    worker_id: int | None,
) -> list[Change]:
    receptors = [(each.origin, receptor) for each in declared for receptor in each.receptors]
    changes = seeding.put_receptors(tx, receptors, only_new=mode is Seeding.NONE)
    if mode is Seeding.NONE:
        return changes
    if moved := seeding.follow_zone_data(tx):
        log.warning("the zone data has changed, which moves the next tick of %d rhythms", moved)
    for each in declared:
        seeding.put_rhythms(tx, each.rhythms, each.origin, each.timezone or zone, changes)

    # A broken file may be where a declaration has moved to, so then nothing at all is retired.
    sound = mode is not Seeding.ADD and not any(each.problems for each in declared)
    whole = [each.origin for each in declared if sound and each.complete]
    names = {receptor.name for _, receptor in receptors}
    changes += seeding.retire_receptors(tx, whole, names, worker_id)
    notes = {}
    for each in declared:
        if each.origin in whole and each.origin not in unread:
            changes += seeding.retire_rhythms(tx, each.origin, {r.name for r in each.rhythms})
        if each.origin not in unread:
            fingerprint = fingerprints.get(each.origin) if each.origin in whole else None
            notes[each.origin] = [fingerprint, len(each.rhythms)]
    tx.notes.put("origins", notes)
    return changes
