"""The threads that fire, dispatch and run work, by calling the transactions in `ops`."""
