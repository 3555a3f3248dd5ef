"""What people and programs read of a job: in a terminal, on the page, as JSON and as files."""
