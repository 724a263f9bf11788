"""Times a folder of bundles: python -m tests.sources.measure [FILES]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from rhythms import Engine
from rhythms.sources import Bundles
from tests.sources.samples import Folder, bundle, day
from tests.support.waiting import wait_until

FAR = 36_500
REPEATS = 20


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def show(what, seconds):
    print(f"{what}: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")


def measure(root, files):
    folder = Folder(root / "bundles")
    for number in range(files):
        folder.write(f"{number}.json", bundle(f"s{number}", a=FAR))
    # A file is read at every scan until it is two seconds old.
    time.sleep(2)
    engine = Engine(root / "state.db")
    engine.add_source(Bundles("evidence", folder))
    show("first scan", [timed(engine.run_until_idle)])
    assert engine.deadlines.count() == files
    show("rescan", [timed(engine.run_until_idle) for _ in range(REPEATS)])

    def instants(number):
        return [each.at for each in engine.deadlines.list(f"evidence:s{number}:")]

    def change(number):
        folder.write(f"{number}.json", bundle(f"s{number}", a=FAR + 1))
        wait_until(lambda: instants(number) == [day(FAR + 1)])

    def delete(number):
        (folder / f"{number}.json").unlink()
        wait_until(lambda: instants(number) == [])

    with engine:
        change(REPEATS)
        for work in (change, delete):
            show(work.__name__, [timed(work, number) for number in range(REPEATS)])
        time.sleep(3)
        began = time.process_time()
        time.sleep(5)
        print(f"idle: {(time.process_time() - began) / 5:.1%} of a core")
    engine.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 10_000)
