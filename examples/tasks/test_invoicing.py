from unittest import mock

import invoicing
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import create_engine
from sqlalchemy.orm import Session, sessionmaker


@pytest.fixture
def rhythms_application():
    return invoicing.engine


@pytest.fixture
def rhythms_database(tmp_path, monkeypatch):
    database = create_engine(f"sqlite:///{tmp_path}/test.db")
    invoicing.Base.metadata.create_all(database)
    monkeypatch.setattr(invoicing, "sessions", sessionmaker(database))
    yield database
    database.dispose()


@pytest.fixture
def client(rhythms_engine):
    # Outside a `with` block it skips the lifespan, so time is left to the test.
    return TestClient(invoicing.app)


@pytest.fixture
def mails(monkeypatch):
    sent = []
    monkeypatch.setattr(invoicing, "mail", sent.append)
    return sent


def test_an_invoice_is_sent_and_has_a_receipt(client, rhythms_advance, mails):
    receipt = client.post("/tenants/7/invoices?cents=990").json()["receipt"]
    rhythms_advance()
    assert mails == ["tenant 7: invoice 1 is for 9.90"]
    assert client.get(f"/receipts/{receipt}").json()["amount"] == "9.90"


def test_a_request_that_fails_sends_nothing(client, rhythms_advance, mails, monkeypatch):
    monkeypatch.setattr(Session, "commit", mock.Mock(side_effect=ConnectionError))
    with pytest.raises(ConnectionError):
        client.post("/tenants/7/invoices?cents=990")
    rhythms_advance("1h")
    assert mails == []


def test_a_big_tenant_floods_neither_the_vendor_nor_a_small_tenant(client, rhythms_advance, mails):
    for tenant in [7] * 20 + [8]:
        client.post(f"/tenants/{tenant}/invoices?cents=100")
    rhythms_advance()
    assert len(mails) == 5
    assert "tenant 8: invoice 21 is for 1.00" in mails
    rhythms_advance("1m")
    assert sorted(mails[21:]) == ["tenant 7, invoices so far: 20", "tenant 8, invoices so far: 1"]
