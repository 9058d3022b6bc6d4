"""The benchmark's job for the engine: the plan, scoring in batches, early stopping and checkpoints."""
