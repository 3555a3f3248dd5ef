"""Calls to a model: which one, at what price, and what to do when the service fails."""
