from django.test import TestCase

from rhythms.integrations.django.testing import manual_time
from trials.models import Trial, start_trial


class TrialTests(TestCase):
    def test_the_trial_ends_after_14_days(self):
        time = self.enterContext(manual_time())
        start_trial()
        time.advance("13d")
        assert Trial.objects.get().active
        time.advance("1d")
        assert not Trial.objects.get().active
