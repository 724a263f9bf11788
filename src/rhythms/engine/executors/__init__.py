"""Where receptors run: on threads, or on an event loop."""
