"""Trials: functions that take a database's URL and return figures, each in its own process."""
