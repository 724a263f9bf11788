"""Crontabs as workflows that behave as cron would."""

from rhythms.deployment.crontab.loader import load_crontabs

__all__ = ["load_crontabs"]
