"""Fixtures for testing time."""
