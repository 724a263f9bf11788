"""`python -m chaos`: run on each database, and print the figures as a Markdown table."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from chaos.checker import STANDSTILL
from chaos.sabotage import SABOTAGES
from chaos.trial import Settings, run_trial
from chaos.verdict import FIGURES, VIOLATIONS, Verdict

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
EXAMPLES = 5


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def table(verdicts: dict[str, Verdict]) -> str:
    """A column for each database: what was done, and then what must be zero."""
    found = verdicts.values()
    rows = [["", *(DATABASES[kind] for kind in verdicts)], ["---", *["---:"] * len(verdicts)]]
    for name in sorted({name for each in found for name in each.faults}):
        rows.append([name, *(str(each.faults[name] or "") for each in found)])
    for name in FIGURES:
        rows.append([name, *(f"{each.figures[name]:,}" for each in found)])
    for name in VIOLATIONS:
        rows.append([f"**{name}**", *(f"**{len(each.violations[name]):,}**" for each in found)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m chaos", description="Run replicas under faults.")
    option = parser.add_argument
    option("--database", choices=DATABASES, help="default: each in turn")
    option("--ticks", type=positive, default=100_000, help="at least so many on each database")
    option("--seconds", type=positive, default=70, help="how long the ticks are spread over")
    option("--replicas", type=positive, default=4)
    option("--seed", type=int, help="fixes the workload and the faults' timetable")
    option("--no-faults", action="store_true", help="leave the replicas and database alone")
    option("--sabotage", choices=SABOTAGES, help="break the engine, so that the run must fail")
    option("--standstill", type=positive, default=STANDSTILL, help="seconds that work may wait")
    given = parser.parse_args(arguments)
    seed = random.randrange(1_000_000) if given.seed is None else given.seed
    settings = Settings(
        ticks=given.ticks,
        seconds=given.seconds,
        replicas=given.replicas,
        seed=seed,
        faults=not given.no_faults,
        sabotage=given.sabotage or "",
        standstill=given.standstill,
    )

    verdicts = {}
    for kind in [given.database] if given.database else DATABASES:
        print(f"{DATABASES[kind]}: seed {seed}", file=sys.stderr)
        folder, began = Path(tempfile.mkdtemp(prefix="rhythms-chaos-")), time.monotonic()
        verdict = verdicts[kind] = run_trial(kind, settings, folder)
        print(f"  took {time.monotonic() - began:.0f} s", file=sys.stderr)
        for name, violations in verdict.violations.items():
            for violation in violations[:EXAMPLES]:
                print(f"  {name}: {violation}", file=sys.stderr)
        if verdict.passed:
            shutil.rmtree(folder)
        else:
            print(f"  the replicas' logs are in {folder}", file=sys.stderr)
    print(table(verdicts))
    return 0 if all(each.passed for each in verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
