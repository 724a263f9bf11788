import billing
import pytest


@pytest.fixture
def rhythms_application():
    return billing.engine


def test_an_invoice_that_is_never_paid_suspends_after_nine_days(rhythms_advance, capsys):
    handle = billing.dunning.enqueue("42")
    rhythms_advance("8d23h")
    assert capsys.readouterr().out == "charging 42\n" * 3
    rhythms_advance("1h")
    assert handle.result() == "suspended"


def test_a_payment_ends_the_dunning_of_its_own_invoice(rhythms_engine, rhythms_advance):
    paid, other = billing.dunning.enqueue("42"), billing.dunning.enqueue("43")
    rhythms_advance("4d")
    rhythms_engine.emit("invoice.paid", {"invoice": "42"})
    rhythms_advance()
    assert (paid.result(), other.status().state) == ("paid", "sleeping")


def test_a_year_of_a_subscription(rhythms_engine, rhythms_advance, monkeypatch):
    charged = []

    def charge(invoice: str) -> bool:
        charged.append(f"{rhythms_engine.clock.now():%a %d %b %H:%M}")
        return "2030" in invoice

    monkeypatch.setattr(billing, "charge", charge)
    handle = billing.subscription.enqueue("acme", "Europe/Berlin")
    rhythms_advance("370d")
    assert charged[1:5] == [
        "Fri 01 Mar 08:00",
        "Mon 01 Apr 07:00",
        "Wed 01 May 07:00",
        "Mon 03 Jun 07:00",
    ]
    assert len(charged) == 11 + 3
    assert handle.result() == "ended by acme-2031-01-01"
