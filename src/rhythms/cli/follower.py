"""Printing what deliveries have done, and then what they go on to do."""

from rhythms.app.engine import Engine
from rhythms.cli.output import print_json, say, show_text
from rhythms.model.receptor import Event
from rhythms.reports.statuses import DeliveryStatus, to_plain
from rhythms.reports.wording import delivery_in_words, event_in_words, local_time

POLL_SECONDS = 0.2


class Follower:
    """Remembers what it has printed of each delivery, so as to print only what is new."""

    def __init__(self, engine: Engine, zone: str | None, *, as_json: bool = False) -> None:
        self._engine = engine
        self._zone = zone
        self._as_json = as_json
        self._seen: dict[int, tuple[int, str]] = {}
        self._heading: int | None = None

    def tell(self, delivery: DeliveryStatus) -> None:
        """Print the news of `delivery`, if there is any."""
        journal = self._engine.deliveries.journal(delivery.id)
        told, state = self._seen.get(delivery.id, (0, ""))
        self._seen[delivery.id] = len(journal), delivery.state
        if (told, state) == self._seen[delivery.id]:
            return
        if self._as_json:
            print_json(to_plain(delivery) | {"journal": journal[told:]}, indent=None)
            return
        for event in journal[told:]:
            self._event(delivery, event)
        if delivery.state != state and (delivery.ended_at or not journal):
            self._head(delivery)
            if delivery.kind != "workflow" and delivery.output:
                show_text(delivery.output, "    ")
            say(f"It {delivery_in_words(delivery, self._zone)}.", "  ")

    def forget(self, delivery_id: int) -> None:
        """Stop remembering a delivery that will not be told of again."""
        self._seen.pop(delivery_id, None)

    def _event(self, delivery: DeliveryStatus, event: Event) -> None:
        if words := event_in_words(delivery, event, self._zone):
            self._head(delivery)
            say(f"{local_time(event.at, self._zone)}  {words}", "  ")
            for stream, margin in (("output", "    "), ("stderr", "  ! ")):
                if text := event.detail.get(stream):
                    show_text(text, margin)

    def _head(self, delivery: DeliveryStatus) -> None:
        if self._heading != delivery.id:
            if self._heading is not None:
                say()
            when = local_time(delivery.intended_at, self._zone)
            say(f"{delivery.receptor}, delivery {delivery.id}: {delivery.signal} of {when}")
            self._heading = delivery.id
