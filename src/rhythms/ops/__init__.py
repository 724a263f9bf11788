"""The transactions that change state. Each is plain code on the caller's thread."""
