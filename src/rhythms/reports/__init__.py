"""What is only read: statuses, health, statistics, and the explanation of a tick."""
