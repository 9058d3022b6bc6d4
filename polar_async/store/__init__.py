"""Run folders: the append-only log, and what can be read back from it."""
