"""Frozen values, the clock, and the pure policies that decide what the engine does."""
