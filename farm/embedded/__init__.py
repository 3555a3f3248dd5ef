"""A farm on one machine: its broker, worker and scheduler as child processes."""
