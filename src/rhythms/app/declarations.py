"""Gathers what an engine's code and files declare, each origin with its version."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rhythms.app.modules import origin_of
from rhythms.app.registry import Declared
from rhythms.model.declarations import Declarations, origin_in_words
from rhythms.model.errors import Problem
from rhythms.model.instance import decode_schedule, encode_schedule, first_tick
from rhythms.model.programs import Program
from rhythms.model.throttling import Throttle, contradiction, shared_names
from rhythms.model.versions import digest, version_of
from rhythms.schedule import Micros


def from_code(code: Iterable[Declared], zone: str) -> list[Declarations]:
    """What Python has declared, by module."""
    modules: dict[str, list[Declared]] = {}
    for each in code:
        modules.setdefault(each.origin, []).append(each)
    return [_module(origin, own, zone) for origin, own in modules.items()]


def from_files(declared: Declarations, fingerprint: str | None, zone: str) -> Declarations:
    """`declared` with its version: its files' `fingerprint`, or else a hash of what it declares."""
    source = fingerprint or digest(declared.canonical(declared.timezone or zone))
    return replace(declared, version=version_of(declared.origin, source))


def without_duplicates(declared: Sequence[Declarations]) -> list[Declarations]:
    """`declared`, with a problem in place of each name that is taken twice.

    That is a name which an earlier origin has, a former name which a receptor still has, or a
    shared limit's name which an earlier receptor gives to another limit.
    """
    owners: dict[tuple[str, str], str] = {}
    in_use = {receptor.name for each in declared for receptor in each.receptors}
    sharing: dict[str, Sequence[Throttle]] = {}
    result = []
    for each in declared:
        messages = {}
        for kind, name in each.names():
            if owners.setdefault((kind, name), each.origin) != each.origin:
                other = origin_in_words(owners[kind, name])
                messages[kind, name] = (
                    f'the {kind} "{name}" is also declared by {other}; rename one'
                )
        for receptor in each.receptors:
            if receptor.renamed_from in in_use:
                messages["receptor", receptor.name] = (
                    f'"{receptor.name}" is renamed from "{receptor.renamed_from}", which is still '
                    "declared; remove that, or the renamed_from"
                )
        problems = {
            key: Problem(message, each.places.get(key[1], each.origin))
            for key, message in messages.items()
        }
        for receptor in (r for r in each.receptors if shared_names(r.throttles)):
            if message := contradiction(receptor.name, receptor.throttles, sharing):
                place = each.limit_places.get(receptor.name, each.origin)
                problems.setdefault(("receptor", receptor.name), Problem(message, place))
            else:
                sharing[receptor.name] = receptor.throttles
        result += without([each], problems)
    return result


def without(
    declared: Sequence[Declarations], problems: Mapping[tuple[str, str], Problem]
) -> list[Declarations]:
    """`declared`, with each of `problems` in place of the declaration of its kind and name."""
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


def already_over(
    declared: Iterable[Declarations], is_new: Callable[[str], bool], zone: str, now: Micros
) -> Iterator[Problem]:
    """A warning for each new rhythm whose last tick has passed. One that has fired is not new."""
    for each in declared:
        for rhythm in (rhythm for rhythm in each.rhythms if is_new(rhythm.name)):
            stored = encode_schedule(rhythm.schedule, each.timezone or zone)
            if first_tick(stored, now)[1] is None:
                yield Problem(
                    f'"{rhythm.name}" will not fire, as its time has passed '
                    f"({decode_schedule(stored).describe()}); give a later one, or remove it",
                    each.places.get(rhythm.name, each.origin),
                )


def _module(origin: str, own: Sequence[Declared], zone: str) -> Declarations:
    declared = Declarations(origin, [d.rhythm for d in own if d.rhythm], [d.receptor for d in own])
    source = own[0].source
    triggers = (
        encode_schedule(each.rhythm.schedule, zone) if each.rhythm else str(each.receptor.patterns)
        for each in own
    )
    program = Program(
        file=source.file,
        entry_point=origin_of("__main__"),
        lines=list(source.lines),
        names=[each.receptor.name for each in own],
        triggers=digest(sorted(triggers)),
    )
    version = version_of(origin, source.digest, declared.canonical(zone))
    return replace(declared, version=version, program=program)
