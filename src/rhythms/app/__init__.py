"""The engine as programs use it, and the operations that every front end shares."""
