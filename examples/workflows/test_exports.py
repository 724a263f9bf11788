from datetime import timedelta

import exports
import pytest


@pytest.fixture
def rhythms_application():
    return exports.engine


def test_a_tenant_that_fails_spoils_no_other(rhythms_engine, rhythms_clock, monkeypatch, capsys):
    written = []

    def write_file(tenant):
        written.append(tenant)
        if tenant == 13:
            raise OSError("the disk is full")
        return f"{tenant}.csv"

    monkeypatch.setattr(exports, "write_file", write_file)
    handle = exports.export_all.enqueue()
    # `rhythms_advance` would fail the test at the failed export.
    rhythms_engine.run_until(rhythms_clock.now() + timedelta(minutes=5))
    assert handle.result() == {"exported": 199, "failed": 1}
    assert sorted(written) == sorted([*range(1, 201), 13, 13])
    assert capsys.readouterr().out == "publishing 199 files\n"
