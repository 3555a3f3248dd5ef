"""A job before it runs: its file, its fixtures, the checks at submit, and what users add to it."""
