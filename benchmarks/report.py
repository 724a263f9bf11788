"""Markdown tables of figures, and the verdict on each target."""

import operator
import os
import platform
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Sequence
from statistics import median

from benchmarks.bench import Runs
from tests.support.postgres import find_program

TIMES = "\N{MULTIPLICATION SIGN}"
COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def number(value: float | None, unit: str = "") -> str:
    """At least three significant digits, and no exponent."""
    if value is None:
        return "not measured"
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 5):.3g}") + unit


def cell(runs: Runs, figure: str) -> str:
    """The median, and the least and greatest if there were several runs."""
    if not runs:
        return "failed"
    values = runs.of(figure)
    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + spread


def ratio(one: float | None, other: float | None) -> float | None:
    return None if one is None or not other else one / other


def table(title: str, method: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print(f"### {title}\n\n{method}\n")
        for row in (head, ["---"] * len(head), *rows):
            print(f"| {' | '.join(map(str, row))} |")
        print(flush=True)


class Report:
    """Gathers a suite's targets."""

    def __init__(self) -> None:
        self.missed = False
        self._targets: list[list[str]] = []

    def target(
        self, kind: str, work: str, value: float | None, how: str, bound: float, unit: str = TIMES
    ) -> None:
        """Judge a "must" or an "aim". One that was not measured is neither met nor missed."""
        met = None if value is None else COMPARISONS[how](value, bound)
        self.missed |= met is False and kind == "must"
        verdict = {None: "", True: "met", False: "**missed**"}[met]
        self._targets.append([work, f"{kind}: {how} {bound:g}{unit}", number(value, unit), verdict])

    def print_targets(self) -> None:
        head = ["Work", "Target", "Measured", "Verdict"]
        table("Targets", "Each is judged by medians.", head, self._targets)
        self._targets = []


def machine(databases: Sequence[str]) -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    software = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    if "postgres" in databases:
        said = subprocess.check_output([find_program("postgres"), "--version"], text=True)
        software.append(f"stock PostgreSQL {said.split()[2]} on the same machine")
    return (
        f"Measured on {time.strftime('%Y-%m-%d')} on {platform.system()}, with {os.cpu_count()} "
        f"{platform.machine()} cores and {memory:.0f} GB: {', '.join(software)}. An fsync takes "
        f"{number(sync_seconds() * 1e3)} ms, and the load was {os.getloadavg()[0]:.1f} at the "
        "start. A figure is the median of its runs, with the least and the greatest in brackets."
    )


def sync_seconds() -> float:
    times = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(50):
            file.write(bytes(4096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return median(times)
