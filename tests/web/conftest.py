import pytest
from starlette.testclient import TestClient

from rhythms.web import create_app
from tests.web.scene import READ_TOKEN, TOKEN, bearer, populate


@pytest.fixture
def app(engine):
    return create_app(engine, token=TOKEN, read_token=READ_TOKEN)


@pytest.fixture
def client(app):
    """A program that has the full token."""
    with TestClient(app, headers=bearer(TOKEN)) as client:
        yield client


@pytest.fixture
def stranger(app):
    with TestClient(app, follow_redirects=False) as client:
        yield client


@pytest.fixture
def scene(engine, clock):
    return populate(engine, clock)
