"""One trial: `python -m benchmarks.trials MODULE.FUNCTION URL JSON_ARGUMENTS FIGURES_FILE`."""

import json
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.trials.timing import TOO_LATE, TooLate

if __name__ == "__main__":
    trial, url, given, figures = sys.argv[1:]
    module, function = trial.split(".")
    run = getattr(import_module(f"benchmarks.trials.{module}"), function)
    try:
        found = {name: round(value, 6) for name, value in run(url, **json.loads(given)).items()}
    except TooLate:
        found = TOO_LATE
    Path(figures).write_text(json.dumps(found))
