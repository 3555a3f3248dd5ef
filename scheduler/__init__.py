"""Chooses work, judges candidates and advances the best branch."""
