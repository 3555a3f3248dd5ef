"""What the scheduler, the workers and the command line share."""
