"""The search on planted worlds, beside its peers. The model and the evaluator are simulated."""
