"""A command that prints much: how fast that is kept, and what it costs the rest of the engine."""

from benchmarks.bench import DATABASES, Bench
from benchmarks.report import Report, cell, table

ROWS = ["noisy-command"]
# Each figure's heading, and its target.
FIGURES = {
    "rate": ("Kept", "at least", 30, " MB/s"),
    "memory": ("Memory added", "at most", 30, " MB"),
    "lateness": ("Latest tick", "at most", 100, " ms"),
    "readable": ("A line is readable after", "under", 1_000, " ms"),
}


def run(bench: Bench, report: Report, rows: list[str]) -> None:
    size, lines = bench.size(100_000_000), []
    for database in bench.databases:
        runs = bench.measure("output.noisy", database, size=size)
        lines.append([DATABASES[database], *(cell(runs, figure) for figure in FIGURES)])
        for figure, (heading, *target) in FIGURES.items():
            report.target("must", f"{DATABASES[database]}: {heading}", runs.median(figure), *target)
    method = (
        f"A command prints {size:,} bytes of numbered lines, beside a rhythm of every 100 ms. The "
        "rate goes by the run's duration, and memory by the process's peak. Before that, another "
        f"command prints one line and waits. Runs of each: {bench.repeats()}."
    )
    headings = [f"{heading},{unit}" for heading, _, _, unit in FIGURES.values()]
    table("A noisy command", method, ["Database", *headings], lines)
