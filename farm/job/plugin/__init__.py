"""A job's Claude Code plugin: its parts, its hooks, and which edits to them count."""
