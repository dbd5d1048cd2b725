"""A training run: its request, model, loop, monitoring and report."""
