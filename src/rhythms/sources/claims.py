"""TrustBundles, in the Hachure format: a deadline for each claim that expires."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rhythms.model.deadline import Deadline
from rhythms.model.errors import InvalidInput, Problem
from rhythms.schedule.errors import quoted
from rhythms.sources.deadline_options import DeadlineOptions
from rhythms.sources.keys import hashed_key
from rhythms.sources.source import Reading
from rhythms.sources.validity import ValidityRules

CLAIM_EXPIRED = "claim.expired"

Bundle = Mapping[str, Any]

_FLOW_RUN = re.compile(r"flow-run:[^:]+:(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Claims:
    """The deadlines of one bundle. `invalid` says, by id, what is wrong with the other claims."""

    source: str
    run_id: str
    deadlines: list[Deadline] = field(default_factory=list)
    invalid: dict[str, str] = field(default_factory=dict)
    # The keys of the invalid claims, whose deadlines stay as they are.
    keep: list[str] = field(default_factory=list)

    def faults(self) -> list[str]:
        """A sentence for each invalid claim."""
        return [f"the claim {quoted(name)}: {fault}" for name, fault in self.invalid.items()]

    def reading(self, place: str, file: str) -> Reading:
        """The bundle as the reading of `place`. Its problems are reported against `file`."""
        problems = [Problem(fault, file) for fault in self.faults()]
        return Reading(place, self.deadlines, keep=self.keep, problems=problems)


def parse_json(content: str | bytes) -> Any:
    """Parse JSON, or raise `InvalidInput`."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError:
        fault = "it is not UTF-8 text"
    except (ValueError, RecursionError):
        fault = "it is nested too deeply, or a number is too long"
    raise InvalidInput(f"is not JSON, or is only half written ({fault})")


def read_claims(bundle: object, options: DeadlineOptions, run_id: str | None = None) -> Claims:
    """The claims of `bundle`, or `InvalidInput` if it is no bundle. `run_id` overrides its own."""
    if not isinstance(bundle, Mapping):
        raise InvalidInput('a bundle is a JSON object with "source" and "claims"', "bundle")
    source = checked_text(bundle.get("source"), "source")
    if run_id is not None:
        checked_text(run_id, "run_id")
    elif bundle.get("runId") not in (None, ""):
        run_id = checked_text(bundle["runId"], "runId")
    else:
        run_id = found[1] if (found := _FLOW_RUN.fullmatch(source)) else source
    claims = _listed(bundle.get("claims"), "claims")
    rules = ValidityRules(
        events=_listed(bundle.get("events") or [], "events"),
        policies=_listed(bundle.get("policies") or [], "policies"),
        authorities=_listed(bundle.get("authorityTrace") or [], "authorityTrace"),
    )

    read = Claims(source, run_id)
    for index, claim in enumerate(claims):
        name = claim.get("id") if isinstance(claim, Mapping) else None
        if not isinstance(name, str) or not name:
            read.invalid[f"claims[{index}]"] = 'it needs an "id" that is text'
            continue
        key = hashed_key(f"{options.name}:{run_id}:{name}", options.name, run_id, source, name)
        try:
            if validity := rules.validity(claim):
                payload = {"source": source, "run_id": run_id, "claim_id": name}
                payload["expires_at"] = validity.end.isoformat()
                read.deadlines.append(
                    options.deadline(key, validity.end, payload, lifetime=validity.length)
                )
        except InvalidInput as error:
            read.invalid[name] = str(error)
            read.keep.append(key)
    return read


def checked_text(value: object, name: str) -> str:
    """`value`, if it may be a bundle's source or run id."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f'a bundle\'s "{name}" must be text that is not empty', name)
    return value


def _listed(value: object, name: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise InvalidInput(f'a bundle\'s "{name}" must be a list', name)
    return value
