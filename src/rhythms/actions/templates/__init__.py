"""Text with `{{ expressions }}` and `${VARIABLES}`, and the sandbox that evaluates it."""
