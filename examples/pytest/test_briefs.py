import briefs
import pytest


@pytest.fixture
def rhythms_application():
    return briefs.engine


def test_the_brief_is_at_six_in_berlin(rhythms_advance, rhythms_signals):
    rhythms_advance("1d")
    assert f"{rhythms_signals[0].intended_at:%H:%M %Z}" == "05:00 UTC"


def test_three_days_down_give_one_late_brief(rhythms_engine, rhythms_clock, rhythms_signals):
    rhythms_engine.run_until_idle()  # boot
    rhythms_clock.advance("3d")  # the engine is down
    rhythms_engine.run_until_idle()  # it catches up
    assert [s.name for s in rhythms_signals] == ["morning_brief", "brief.sent"]
