"""Runs the search against the database, the queue and git."""
