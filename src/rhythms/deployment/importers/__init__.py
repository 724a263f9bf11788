"""Importers: each reads one scheduler's jobs, and `importing` writes them as workflows."""
