"""Thin adapters to the programs that Rhythms lives in. None is imported unless it is used."""
