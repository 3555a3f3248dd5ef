"""Runs proposals and trials, each in an isolated worktree."""
