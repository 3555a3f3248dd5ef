"""The scheduler process: all the I/O around the search, which does none."""
