"""Times a folder of bundles: python -m benchmarks.sources [FILES]"""

import json
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.trials.timing import expect, seconds, wait_for
from rhythms import Engine
from rhythms.sources import Bundles

FIRST = datetime(2200, 1, 1, tzinfo=UTC)
MOVED = datetime(2201, 1, 1, tzinfo=UTC)
REPEATS = 20


def show(what: str, took: list[float]) -> None:
    print(f"{what}: median {statistics.median(took):.3f} s, worst {max(took):.3f} s")


def measure(root: Path, files: int) -> None:
    def write(number: int, at: datetime) -> None:
        bundle = {"source": f"s{number}", "claims": [{"id": "a", "expiresAt": at.isoformat()}]}
        (folder / f"{number}.json").write_text(json.dumps(bundle))

    def await_armed(number: int, instants: list[datetime]) -> None:
        def is_armed() -> bool:
            return [each.at for each in engine.deadlines.list(f"evidence:s{number}:")] == instants

        expect("the deadline followed its file", wait_for(is_armed, 1, interval=0.005), True)

    def change(number: int) -> None:
        write(number, MOVED)
        await_armed(number, [MOVED])

    def delete(number: int) -> None:
        (folder / f"{number}.json").unlink()
        await_armed(number, [])

    (folder := root / "bundles").mkdir()
    for number in range(files):
        write(number, FIRST)
    # A file is read at every scan until it is two seconds old.
    time.sleep(2)
    engine = Engine(root / "state.db")
    engine.add_source(Bundles("evidence", folder))
    show("first scan", [seconds(engine.run_until_idle)])
    expect("armed", engine.deadlines.count(), files)
    show("rescan", [seconds(engine.run_until_idle) for _ in range(REPEATS)])
    with engine:
        change(REPEATS)
        for work in (change, delete):
            show(work.__name__, [seconds(work, number) for number in range(REPEATS)])
        time.sleep(3)
        began = time.process_time()
        time.sleep(5)
        print(f"idle: {(time.process_time() - began) / 5:.1%} of a core")
    engine.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 10_000)
