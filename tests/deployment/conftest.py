import pytest

from rhythms.actions import Workspace
from rhythms.deployment import Deployment


@pytest.fixture(autouse=True)
def _no_overrides(monkeypatch):
    monkeypatch.delenv("RHYTHMS_DB", raising=False)
    monkeypatch.delenv("RHYTHMS_NAME", raising=False)


@pytest.fixture
def write(tmp_path):
    """Writes files, given as text or bytes by their paths, into the deployment's folder."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path, {}, "UTC")


@pytest.fixture
def load(write, workspace):
    """Writes files, and loads the deployment."""
    return lambda files, **options: Deployment.open(write(files)).load(workspace, **options)
