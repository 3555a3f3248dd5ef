"""Reading a job file, and saying what is wrong with it. Its tables and keys are in `farm.job.spec`."""
