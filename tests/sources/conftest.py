import os
from pathlib import Path

import pytest

from tests.sources.samples import Folder


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path / "evidence")
    made.path.mkdir()
    return made


@pytest.fixture
def public_data():
    if not (path := os.environ.get("RHYTHMS_TEST_DATA")):
        pytest.skip("RHYTHMS_TEST_DATA does not name the public test data")
    return Path(path)
