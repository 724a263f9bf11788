"""What expressions see: the signal, the steps so far, and the failure."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any

from rhythms.actions.outputs import LINE_END, OutputReader
from rhythms.actions.templates.sandbox import SANDBOX
from rhythms.model.signal import Signal
from rhythms.pipelines.position import ADDED_TOO_LATE
from rhythms.workflows.journal import Journal, StepSummary
from rhythms.workflows.redaction import Redacted

SIGNAL_KEYS = tuple(each.name for each in fields(Signal))
STEP_KEYS = ("output", "json", "masked_output", "stderr", "state", "error")
FAILURE_KEYS = ("step", "error", "output", "masked_output", "stderr")
WORKFLOW_KEYS = ("name", "delivery_id")

# These are other forms of `output`, so a step that is written whole goes without them.
_UNLISTED = ("json", "masked_output", LINE_END)


class _Lazy(Mapping[str, Any]):
    """Values that are read only if an expression asks for them, since reading one may fail."""

    def __init__(self, **readers: Callable[[], Any]) -> None:
        self._readers = readers
        self._values: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self._readers[key]()
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._readers if key not in _UNLISTED)

    def __len__(self) -> int:
        return len(list(iter(self)))


class StepResults:
    """The results that one step's expressions may read."""

    def __init__(self, names: Collection[str], journal: Journal) -> None:
        self._names = names
        self._journal = journal
        # A step that an expression has asked for, and that has no result as it was added too late.
        self.missed: str | None = None

    def names(self) -> list[str]:
        return [name for name in self._names if not self._was_added_too_late(name)]

    def get(self, name: str) -> StepSummary | None:
        """The step, or None if the run has not come to it. An unknown name is a `KeyError`."""
        if name not in self._names:
            raise KeyError(name)
        if self._was_added_too_late(name):
            self.missed = name
            raise KeyError(name)
        step = self._journal.steps.get(name)
        return None if step is None else step.summary()

    def _was_added_too_late(self, name: str) -> bool:
        return name in self._journal.steps and self._journal.steps[name].note == ADDED_TOO_LATE


class _Steps(Mapping[str, Any]):
    """`steps` in an expression. Reading one costs the same however many there are."""

    def __init__(self, results: StepResults, reader: OutputReader) -> None:
        self._results = results
        self._reader = reader
        self._values: dict[str, _Lazy] = {}

    def __getitem__(self, name: str) -> _Lazy:
        if name not in self._values:
            self._values[name] = _step(name, self._results.get(name), self._reader)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results.names())

    def __len__(self) -> int:
        return len(self._results.names())


def expression_names(
    workflow: str,
    delivery_id: int,
    signal: Signal,
    steps: StepResults,
    failed: StepSummary | None,
    reader: OutputReader,
) -> dict[str, Any]:
    """The names that an expression can start from."""
    names: dict[str, Any] = {
        "workflow": {"name": workflow, "delivery_id": delivery_id},
        "signal": {key: getattr(signal, key) for key in SIGNAL_KEYS},
        "steps": _Steps(steps, reader),
    }
    if failed is not None:
        # An alert quotes `error` and `stderr`, so they stay masked and reading them cannot fail.
        names["failure"] = _Lazy(
            step=lambda: failed.name,
            error=lambda: failed.error,
            output=lambda: _step(failed.name, failed, reader)["output"],
            masked_output=lambda: failed.output,
            stderr=lambda: failed.stderr,
            **{LINE_END: lambda: _line_end(failed.output)},
        )
    return names


def _step(name: str, step: StepSummary | None, reader: OutputReader) -> _Lazy:
    output, stderr = (step.output, step.stderr) if step else ("", "")
    what = f'the output of "{name}"'

    def parsed() -> Any:
        try:
            return reader.json(output, what)
        except (ValueError, RecursionError) as error:
            return SANDBOX.undefined(f"{what} is not JSON ({error})")

    return _Lazy(
        output=lambda: reader.text(output, what),
        json=parsed,
        masked_output=lambda: output,
        stderr=lambda: reader.text(stderr, f'the stderr of "{name}"'),
        state=lambda: step.state.value if step else "pending",
        error=lambda: step.error if step else None,
        **{LINE_END: lambda: _line_end(output)},
    )


def _line_end(output: str) -> str:
    return output.omissions.line_end if isinstance(output, Redacted) else ""
