"""The commands that Django finds here, by the names of their modules."""
