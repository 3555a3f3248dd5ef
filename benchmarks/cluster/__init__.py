"""A real cluster on one machine, for the chaos run and the scale benchmarks."""
