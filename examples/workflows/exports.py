"""Exports 200 tenants, ten at a time, and gathers the files: rhythms run exports:engine

rhythms run-now export_all --wait -d exports:engine
"""

from rhythms import Engine, Run

engine = Engine("sqlite:///exports.db")


def list_tenants() -> list[int]:
    return list(range(1, 201))


def write_file(tenant: int) -> str:
    """Stands for the slow part."""
    return f"tenant-{tenant}.csv"


def publish(files: list[str]) -> None:
    print(f"publishing {len(files)} files", flush=True)


@engine.task(retries=2, concurrency=10)
def export(tenant: int) -> str:
    return write_file(tenant)


@engine.workflow()
def export_all(run: Run) -> dict[str, int]:
    handles = [run.start(export, tenant) for tenant in run.step(list_tenants)]
    results = run.join(handles, return_exceptions=True)
    files = [each for each in results if isinstance(each, str)]
    run.step(publish, files)
    return {"exported": len(files), "failed": len(results) - len(files)}
