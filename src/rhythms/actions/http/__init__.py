"""The `http` action, and the client that every action which speaks HTTP uses."""
