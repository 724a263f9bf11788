"""CPU-bound calls in child processes, against the same calls on threads."""

from benchmarks.bench import DATABASES, Bench
from benchmarks.report import Report, cell, table
from benchmarks.trials.processes import CALLS

ROWS = {"in-children": "process", "on-threads": None}
FIGURES = {
    "seconds": "Seconds for all",
    "cores": "Cores in use",
    "lateness": "Latest tick, ms",
    "missed": "Ticks missed",
}


def run(bench: Bench, report: Report, rows: list[str]) -> None:
    size, lines = bench.size(30_000_000), []
    for row in rows:
        for database in bench.databases:
            runs = bench.measure("processes.cpu_bound", database, size=size, executor=ROWS[row])
            work = f"{row.replace('-', ' ').capitalize()}, {DATABASES[database]}"
            lines.append([work, *(cell(runs, figure) for figure in FIGURES)])
            if ROWS[row] == "process":
                report.target("must", f"{work}: cores", runs.median("cores"), "at least", 1.5, "")
                # A tick that is a whole interval late has been overtaken by the next.
                latest = runs.median("lateness")
                report.target("must", f"{work}: latest tick", latest, "under", 100, " ms")
    method = (
        f"{CALLS} calls each add {size:,} squares in Python, beside a rhythm of every 100 ms. "
        "Cores are the calls' CPU time over the time from the first emit to the last end, which "
        f"includes starting the children. Runs of each: {bench.repeats()}."
    )
    table("CPU-bound calls", method, ["Where", *FIGURES.values()], lines)
