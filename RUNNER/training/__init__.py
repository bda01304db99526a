"""A training run: its course, its checkpoints and its records."""
