"""The routes under /api: one module for each of the engine's groups of operations."""
