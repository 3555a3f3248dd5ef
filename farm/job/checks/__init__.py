"""What submit checks in the repo: uncommitted work, leaks of held-out fixtures, and edits to the evaluator."""
