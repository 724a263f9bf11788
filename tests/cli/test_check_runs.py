"""What `check` says of the runs that are under way."""

import pytest


@pytest.mark.parametrize(
    ("steps", "finding"),
    [
        ("new wait ship", 'would pass over the new step "new"'),
        ("other", "would be held, as the workflow was edited while the run slept"),
        ("", 'would be held, as "order" is no longer declared'),
    ],
)
def test_check_lists_the_runs_that_an_edit_would_disturb(rhythms, write, jobs, steps, finding):
    def order(names):
        actions = {name: "sleep: 1d" if name == "wait" else "run: 'true'" for name in names.split()}
        listed = ", ".join(f"{{name: {name}, {action}}}" for name, action in actions.items())
        return write({"workflows/order.yaml": f"name: order\non: pulse\nsteps: [{listed}]"})

    folder = order("wait ship")
    jobs.reload()
    jobs.emit("pulse")
    jobs.run_until_idle()
    [run] = jobs.deliveries.list(receptor="order")
    assert rhythms("check", "--json").json["warnings"] == []
    order(steps) if steps else (folder / "workflows/order.yaml").unlink()
    said = rhythms("check")
    assert f'run {run.id} of "order" {finding}' in " ".join((said.out + said.err).split())
    assert jobs.deliveries.get(run.id) == run


@pytest.mark.parametrize(
    ("successor", "is_held"),
    [
        (None, True),
        ("on: other", True),
        ("on: ordered", False),
        ("on: other\nrenamed_from: order", False),
    ],
)
def test_check_lists_a_run_that_has_not_begun_unless_a_rename_would_move_it(
    rhythms, write, jobs, successor, is_held
):
    steps = "steps: [{name: ship, run: 'true'}]"
    folder = write({"workflows/order.yaml": f"name: order\non: ordered\n{steps}"})
    jobs.reload()
    jobs.emit("ordered")
    [run] = jobs.deliveries.list(receptor="order")
    assert run.started_at is None
    (folder / "workflows/order.yaml").unlink()
    if successor:
        write({"workflows/fulfil.yaml": f"name: fulfil\n{successor}\n{steps}"})
    said = rhythms("check")
    finding = f'run {run.id} of "order" would be held, as "order" is no longer declared'
    assert (finding in " ".join((said.out + said.err).split())) == is_held
