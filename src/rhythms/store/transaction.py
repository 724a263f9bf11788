"""The tables, as one transaction sees them."""

from collections.abc import Sequence

from rhythms.model.clock import SECOND
from rhythms.model.signal import Fire
from rhythms.schedule.instants import Micros
from rhythms.store.connection import Link
from rhythms.store.database import Wake
from rhythms.store.deadlines import Deadlines
from rhythms.store.deliveries import Deliveries
from rhythms.store.deployments import Deployments, RouteCache
from rhythms.store.edits import Edits
from rhythms.store.events import Events
from rhythms.store.handover import Handover
from rhythms.store.key_values import Notes
from rhythms.store.listings import Listings
from rhythms.store.origins import Origins
from rhythms.store.pruning import Pruning
from rhythms.store.receptors import Receptors
from rhythms.store.rhythms import Rhythms
from rhythms.store.signals import Signals
from rhythms.store.streaks import Streaks
from rhythms.store.workers import Workers

# The firing loop looks at least once a second, so it needs telling only about what comes sooner.
SOON = 2 * SECOND


class Transaction:
    """Every statement in it is about one deployment, and takes `now` as the present."""

    def __init__(
        self, link: Link, deployment: str, now: Micros, routes: RouteCache, borrowed: bool
    ) -> None:
        link.common = {"deployment": deployment, "now": now}
        self.link = link
        self.deployment = deployment
        self.now = now
        # Whether the transaction is the caller's, and so may yet be rolled back.
        self.borrowed = borrowed
        self.wakes = Wake.NONE
        self.deployments = Deployments(link, routes)
        self.notes = Notes(link)
        self.rhythms = Rhythms(link)
        self.edits = Edits(link)
        self.deadlines = Deadlines(link)
        self.signals = Signals(link)
        self.receptors = Receptors(link)
        self.deliveries = Deliveries(link)
        self.events = Events(link)
        self.streaks = Streaks(link)
        self.workers = Workers(link)
        self.listings = Listings(link)
        self.pruning = Pruning(link)

    @property
    def origins(self) -> Origins:
        return Origins(self.link)

    @property
    def handover(self) -> Handover:
        return Handover(self.link)

    def publish(self, fires: Sequence[Fire]) -> int:
        """Write signals with their deliveries, and return how many of them are new."""
        if not fires:
            return 0
        new = self.signals.insert(fires)
        postings = self.deployments.routes().postings(fires) if new else []
        if self.deliveries.post(postings, all_new=new == len(fires)):
            self.wakes |= Wake.DISPATCH
        return new

    def publish_if_heard(self, fires: Sequence[Fire]) -> None:
        """Write those signals that have a receptor. The rest would add nothing to history."""
        if fires:
            routes = self.deployments.routes()
            self.publish([fire for fire in fires if fire.name and routes.receivers(fire.name)])

    def wake_for(self, due_at: Micros | None) -> None:
        """Have the firing loops wake on commit, if they might otherwise be late for `due_at`."""
        if due_at is not None and due_at < self.now + SOON:
            self.wakes |= Wake.FIRING
