"""The steps between a job file and a stored job. Nothing here writes to the user's repo."""
