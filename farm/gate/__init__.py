"""The structural gate: checks that a document passes or fails before any judge reads it."""
