"""How the product's costs grow: with rhythms, history, backlog, files, replicas and time."""

import sys

from benchmarks.bench import DATABASES, Bench, Runs
from benchmarks.report import TIMES, Report, cell, number, ratio, table

OPERATIONS = {
    "fire": "A fire, through to its settled delivery, ms",
    "edit": "An edit by `put`, ms",
    "get": "`get`, ms",
    "list": "A page of `list` (100), ms",
    "history": "A page of `history` (10), ms",
    "boot": "Boot, ms",
}
STEPS = {
    "fill": {"put_many": "`put_many`, a second"},
    "burst": {"burst": "A burst of them all, a second", "peak": "Peak memory in the burst, MB"},
    "age": {"history": "Rows of history"},
    "idle": {"cpu": "Idle CPU, % of a core", "memory": "Idle memory, MB"},
    "use": OPERATIONS,
}


def rhythms(bench: Bench, report: Report, database: str) -> None:
    sizes = [bench.size(each) for each in bench.options.sizes]
    found = [_grow(bench, database, size) for size in sizes]
    lines = []
    for step, figures in STEPS.items():
        for figure, words in figures.items():
            least, most = (each[step].median(figure) for each in (found[0], found[-1]))
            growth = ratio(most, least) if len(sizes) > 1 else None
            lines.append([words, *(cell(e[step], figure) for e in found), number(growth, TIMES)])
            work = f"{words.partition(',')[0]}, {sizes[-1]:,} rhythms, {DATABASES[database]}"
            if step == "use":
                # These two do the same work at every size, on pages that are no longer cached.
                bound = 4 if figure in ("get", "history") else 2
                report.target("must", f"{work}: growth", growth, "at most", bound)
            elif figure == "cpu":
                report.target("must", work, most, "under", 0.5, "%")
            elif figure in ("memory", "peak"):
                report.target("must", work, most, "under", 200 if figure == "peak" else 80, " MB")
            if figure == "memory":
                report.target("must", f"{work}: growth", growth, "at most", 1.1)
    method = (
        "Every rhythm fires once, for real. SQL then copies those signals and deliveries to the "
        "nine days before. Idling is 10 s of the engine's process, without PostgreSQL's. Each "
        "operation is the median of 200 on random rhythms, and boot of 7 after imports, in each "
        f"of {bench.repeats()} processes. The rest is run once."
    )
    head = ["Rhythms", *(f"{size:,}" for size in sizes), "Last to first"]
    table(f"More rhythms, {DATABASES[database]}", method, head, lines)


def _grow(bench: Bench, database: str, size: int) -> dict[str, Runs]:
    found = {step: Runs() for step in STEPS}
    with bench.database(database) as url:
        for step in STEPS:
            repeats = [{"run": run} for run in range(bench.repeats())] if step == "use" else [{}]
            for given in repeats:
                if not (runs := bench.run(f"growth.{step}", url, size=size, **given)):
                    return found
                found[step] += runs
    return found


def _show(title: str, database: str, method: str, runs: Runs, figures: dict[str, str]) -> str:
    """Print one trial's figures, and return its title."""
    title = f"{title}, {DATABASES[database]}"
    line = [*(cell(runs, figure) for figure in figures), len(runs)]
    table(title, method, [*figures.values(), "Runs"], [line])
    return title


def pruning(bench: Bench, report: Report, database: str) -> None:
    size = bench.size(200)
    runs = bench.measure("strain.pruning", database, 1, size=size)
    method = (
        f"{size:,} rhythms fire every minute for six hours of a manual clock, with 30 minutes of "
        "retention. On PostgreSQL a plain `VACUUM` every ten of those minutes stands in for "
        "autovacuum. Each figure is the hour's greatest; within a tenth counts as level."
    )
    names = ("file", "memory")
    figures = {f"{n} {hour}": f"{n.title()}, hour {hour}, MB" for n in names for hour in (3, 6)}
    title = _show("A long run with pruning", database, method, runs, figures)
    for name in names:
        growth = ratio(runs.median(f"{name} 6"), runs.median(f"{name} 3"))
        report.target("must", f"{title}: {name}, hour 6 to hour 3", growth, "at most", 1.1)


def lone_tick(bench: Bench, report: Report, database: str) -> None:
    size = bench.size(115_000)
    runs = bench.measure("strain.lone_tick", database, 1, size=size)
    method = (
        f"{size:,} deadlines are due at boot, for a receptor that takes 5 ms. A lone rhythm ticks "
        "ten times a second for another. Its worst lateness:"
    )
    figures = {
        "firing": "While they are fired, s",
        "working": "While they are worked off, s",
        "waiting": "Deliveries still waiting at the end",
    }
    title = _show("A lone tick", database, method, runs, figures)
    for figure in ("firing", "working"):
        work = f"{title}: {figures[figure].partition(',')[0].lower()}"
        report.target("must", work, runs.median(figure), "under", 1, " s")


def templates(bench: Bench, report: Report, database: str) -> None:
    size = bench.size(10_000)
    runs = bench.measure("strain.templates", database, 1, size=size)
    method = f"{size:,} YAML files of one template each. Each boot is a new process, after imports."
    figures = {"first": "First boot, s", "unchanged": "Unchanged, s"}
    title = _show("Booting templates", database, method, runs, figures)
    for figure, bound in (("first", 20), ("unchanged", 2)):
        report.target("must", f"{title}: {figure}", runs.median(figure), "under", bound, " s")


def replicas(bench: Bench, report: Report, database: str) -> None:
    if database != "postgres":
        return
    size = bench.size(3_200)
    one, four = (bench.measure("strain.replicas", database, 1, size=size, count=n) for n in (1, 4))
    gain = ratio(four.median("rate"), one.median("rate"))
    method = f"Deliveries a second, of {size:,} due at one instant, to a handler that sleeps 20 ms."
    line = [cell(one, "rate"), cell(four, "rate"), number(gain, TIMES), len(four)]
    table("Replicas, PostgreSQL", method, ["One", "Four", "Four to one", "Runs"], [line])
    report.target("must", "Four replicas to one, PostgreSQL", gain, "at least", 3.5)


def deadlines(bench: Bench, report: Report, database: str) -> None:
    sizes = 1_000, bench.size(1_000_000)
    few, many = (bench.measure("strain.deadlines", database, 1, size=size) for size in sizes)
    title, lines = f"One deadline among many, {DATABASES[database]}", []
    for figure in ("arm", "move", "cancel"):
        growth = ratio(many.median(figure), few.median(figure))
        lines.append([figure.title(), cell(few, figure), cell(many, figure), number(growth, TIMES)])
        report.target("must", f"{title}: growth of {figure}", growth, "at most", 2)
    method = f"Milliseconds, the median of 200 random keys and instants. Runs: {len(many)}."
    table(title, method, ["Among", *(f"{size:,}" for size in sizes), "Last to first"], lines)


def sleepers(bench: Bench, report: Report, database: str) -> None:
    size = bench.size(100_000)
    runs = bench.measure("strain.sleepers", database, 1, size=size)
    method = f"What {size:,} sleeping runs add to an engine that has put a few to sleep already."
    figures = {"threads": "Threads", "memory": "Memory, MB", "rate": "Put to sleep a second"}
    title = _show("Sleeping runs", database, method, runs, figures)
    report.target("must", f"{title}: added threads", runs.median("threads"), "at most", 0, "")
    report.target("must", f"{title}: added memory", runs.median("memory"), "under", 20, " MB")


ROWS = {
    "rhythms": rhythms,
    "pruning": pruning,
    "lone-tick": lone_tick,
    "templates": templates,
    "replicas": replicas,
    "one-deadline": deadlines,
    "sleepers": sleepers,
}


def run(bench: Bench, report: Report, rows: list[str]) -> None:
    if sys.platform != "linux":
        print("Growth was not measured: it reads memory from Linux's `/proc`.\n")
        return
    for row in rows:
        for database in bench.databases:
            ROWS[row](bench, report, database)
