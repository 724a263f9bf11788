"""A run's journal, and what it says about each step."""
