"""Celery: receptors that send tasks, and a beat schedule adopted as rhythms."""

from rhythms.integrations.celery.beat import adopt_beat_schedule
from rhythms.integrations.celery.sending import send_task_on

__all__ = ["adopt_beat_schedule", "send_task_on"]
