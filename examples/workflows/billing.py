"""Collects unpaid invoices, and bills subscriptions each month: rhythms run billing:engine"""

from rhythms import BusinessDay, Engine, Run

engine = Engine("sqlite:///billing.db")


def charge(invoice: str) -> bool:
    """Stands for the payment provider, who declines every card."""
    print(f"charging {invoice}", flush=True)
    return False


def suspend(invoice: str) -> None:
    print(f"suspending the account of {invoice}", flush=True)


@engine.workflow()
def dunning(run: Run, invoice: str) -> str:
    for _ in range(3):
        if run.step(charge, invoice):
            return "paid"
        if run.wait_for("invoice.paid", match={"invoice": invoice}, timeout="3d"):
            return "paid"
    run.using(retries=5).step(suspend, invoice)
    return "suspended"


@engine.workflow()
def subscription(run: Run, customer: str, zone: str) -> str:
    run.sleep(BusinessDay(1, "09:00", timezone=zone))
    invoice = f"{customer}-{run.now():%Y-%m-%d}"
    if run.join([run.start(dunning, invoice)]) == ["suspended"]:
        return f"ended by {invoice}"
    return run.restart(customer, zone)
