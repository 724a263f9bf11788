"""What a reset says that it does to the present day."""

from datetime import timedelta

from rhythms import Every
from tests.conftest import START


def test_a_reset_to_a_frequent_schedule_warns_of_no_second_tick(engine):
    engine.scheduled(Every("1h"), name="sync")(lambda signal: None)
    engine.run_until((START + timedelta(days=1)).replace(hour=20, minute=30))
    engine.rhythms.retime("sync", schedule=Every("6h"))
    assert engine.rhythms.reset("sync").notice is None
