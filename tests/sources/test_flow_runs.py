import json
import shutil

from rhythms.sources import FlowRuns
from tests.sources.samples import bundle, manifest, problems, scanned

RUNS = ".kontourai/flow/runs"


def write(folder, run_id, content):
    folder.write(f"{RUNS}/{run_id}/evidence/manifest.json", content)


def test_each_run_has_its_own_deadlines_under_its_folders_name(engine, folder):
    engine.add_source(FlowRuns("flow", folder))
    write(folder, "r1", manifest(bundle(a=1) | {"runId": "other"}, bundle(b=2)))
    write(folder, "r2.part", manifest(bundle(a=3)))
    folder.write(f"{RUNS}/new/state.json", {})
    assert scanned(engine, "run_id", "claim_id") == {"r1/a": 1, "r1/b": 2, "r2.part/a": 3}
    shutil.rmtree(folder / RUNS / "r1")
    assert (scanned(engine, "run_id"), problems(engine)) == ({"r2.part": 3}, "")


def test_superseded_evidence_loses_its_deadlines(engine, folder):
    engine.add_source(FlowRuns("flow", folder))
    write(folder, "r1", manifest(bundle(a=9, b=9)))
    engine.run_until_idle()
    write(folder, "r1", manifest(bundle(a=2), superseded=[bundle(a=9, b=9)]))
    assert scanned(engine) == {"a": 2}


def test_a_bad_entry_or_manifest_is_reported_and_cancels_nothing(engine, folder):
    engine.add_source(FlowRuns("flow", folder))
    write(folder, "r1", manifest(bundle(a=1)))
    engine.run_until_idle()
    write(folder, "r1", manifest({"no": "bundle"}, bundle("other", b=2)))
    assert scanned(engine) == {"a": 1, "b": 2}
    assert 'manifest.json: the evidence "ev.0": ' in problems(engine)
    write(folder, "r1", {"evidence": None})
    assert scanned(engine) == {"a": 1, "b": 2}
    assert "a manifest is a JSON object" in problems(engine)


def test_flows_own_manifests(engine, folder, public_data, received):
    engine.add_source(FlowRuns("flow", folder))
    shutil.copytree(public_data / "flow/run-dir", folder / RUNS / "run-dir")
    for file in public_data.glob("flow/manifests/*.json"):
        write(folder, file.stem, file.read_bytes())
    content = json.loads((public_data / "flow/manifests/pass-verified.json").read_text())
    content["evidence"][0]["bundle"]["claims"][0]["ttlSeconds"] = 60
    write(folder, "short-lived", content)
    engine.run_until_idle()
    assert [signal.payload["run_id"] for signal in received] == ["fail-stale-claim", "short-lived"]
    [problem] = engine.health().problems
    assert 'the evidence "ev.fail-bundle-invalid"' in problem
