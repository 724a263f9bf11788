import os

import pytest


@pytest.fixture(autouse=True)
def sendmail(bench, monkeypatch):
    program = bench.folder / "sendmail"
    program.write_text(f'#!/bin/sh\ncat > "{bench.folder}/mail"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.folder}:{os.environ['PATH']}")
    return program


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mailto": "ops@"}, '"To: ops@" cannot be read'),
        ({"mailto": "${OPS_ADDRESS}"}, "OPS_ADDRESS is not set"),
        ({"mailto": "root", "env": {"MAILFROM": "cron@"}}, '"From: cron@" cannot be read'),
    ],
)
def test_a_mistaken_address_is_logged_and_fails_no_job(bench, caplog, keys, cause):
    step = bench.do(run="echo done", **keys)
    assert (step.state, step.output) == ("succeeded", "done")
    assert f"not mailed: {cause}" in step.stderr
    assert cause in caplog.text
    assert not (bench.folder / "mail").exists()


def test_a_sendmail_that_cannot_start_fails_no_job(bench, sendmail):
    sendmail.write_text("#!/no/such/shell\n")
    step = bench.do(run="echo done", mailto="root")
    assert (step.state, "not mailed" in step.stderr) == ("succeeded", True)
