"""The tables, as one transaction sees them."""

from collections.abc import Sequence

from rhythms.model.clock import SECOND
from rhythms.model.routing import Routes
from rhythms.model.signal import Fire
from rhythms.model.trouble import ALERT, ALERT_SENDER, TROUBLE_NAMES, with_whole_message
from rhythms.schedule.instants import Micros
from rhythms.store.alerts import Alerts
from rhythms.store.call_keys import CallKeys
from rhythms.store.calls import Calls
from rhythms.store.connection import SqlConnection
from rhythms.store.deadlines import Deadlines
from rhythms.store.deliveries import Deliveries
from rhythms.store.deployments import Deployments, RouteCache
from rhythms.store.edits import Edits
from rhythms.store.events import Events
from rhythms.store.handover import Handover
from rhythms.store.key_values import KeyValues
from rhythms.store.leases import Leases
from rhythms.store.listings import Listings
from rhythms.store.origins import Origins
from rhythms.store.partitions import Partitions
from rhythms.store.permits import Permits
from rhythms.store.pruning import Pruning
from rhythms.store.receptors import Receptors
from rhythms.store.rhythms import Rhythms
from rhythms.store.signals import Signals
from rhythms.store.streaks import Streaks
from rhythms.store.wake import Wake
from rhythms.store.workers import Workers

# The scheduler looks at least once a second, so it is woken only for what is due within this time.
SOON = 2 * SECOND


class Transaction:
    """Every statement in it is about one deployment, and takes `now` as the present."""

    def __init__(
        self, db: SqlConnection, deployment: str, now: Micros, routes: RouteCache, external: bool
    ) -> None:
        db.common = {"deployment": deployment, "now": now}
        self.db = db
        self.deployment = deployment
        self.now = now
        # Whether the transaction is the caller's, and so may yet be rolled back.
        self.external = external
        self.wakes = Wake.NONE
        self.deployments = Deployments(db, routes)
        self.key_values = KeyValues(db)
        self.rhythms = Rhythms(db)
        self.edits = Edits(db)
        self.deadlines = Deadlines(db)
        self.signals = Signals(db)
        self.receptors = Receptors(db)
        self.deliveries = Deliveries(db)
        self.leases = Leases(db)
        self.events = Events(db)
        self.streaks = Streaks(db)
        self.workers = Workers(db)
        self.listings = Listings(db)
        self.pruning = Pruning(db)

    @property
    def alerts(self) -> Alerts:
        return Alerts(self.db)

    @property
    def origins(self) -> Origins:
        return Origins(self.db)

    @property
    def handover(self) -> Handover:
        return Handover(self.db)

    @property
    def calls(self) -> Calls:
        return Calls(self.db)

    @property
    def call_keys(self) -> CallKeys:
        return CallKeys(self.db)

    @property
    def partitions(self) -> Partitions:
        return Partitions(self.db)

    @property
    def permits(self) -> Permits:
        return Permits(self.db)

    def publish(self, fires: Sequence[Fire], routes: Routes | None = None) -> int:
        """Write signals with their deliveries, and return how many of them are new."""
        if not fires:
            return 0
        new = self.signals.insert(fires)
        postings = (routes or self.deployments.routes()).postings(fires, self.now) if new else []
        if self.deliveries.insert(postings, all_new=new == len(fires)):
            self.wakes |= Wake.DISPATCH
        trouble = [fire.id for fire in fires if fire.name in TROUBLE_NAMES]
        if trouble and self.has_alerts():
            self.alerts.add_unread(trouble)
        return new

    def publish_if_heard(self, fires: Sequence[Fire]) -> None:
        """Write those signals of trouble that are heard. The rest would add nothing to history."""
        heard = {name for name in {fire.name for fire in fires} if name and self.is_heard(name)}
        if heard:
            site = self.alerts.site()
            self.publish([with_whole_message(fire, site) for fire in fires if fire.name in heard])

    def is_heard(self, trouble: str) -> bool:
        """Whether a receptor, or the deployment's alerts, would get that signal of trouble."""
        routes = self.deployments.routes()
        return bool(routes.receivers(trouble)) or _sends_alerts(routes)

    def has_alerts(self) -> bool:
        return _sends_alerts(self.deployments.routes())

    def wake_for(self, due_at: Micros | None) -> None:
        """Wake the schedulers on commit, if they might otherwise be late for `due_at`."""
        if due_at is not None and due_at < self.now + SOON:
            self.wakes |= Wake.FIRING


def _sends_alerts(routes: Routes) -> bool:
    return any(each.name == ALERT_SENDER for each in routes.receivers(ALERT))
