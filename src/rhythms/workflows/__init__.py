"""Workflows: the journal of a run, its replay, and the `Run` through which code takes steps."""
