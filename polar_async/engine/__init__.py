"""Plays any job on any models: lanes, the scheduler, spending and progress. It knows nothing of scores."""
