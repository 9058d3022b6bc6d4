"""Is this reply believed? Pure functions of what was logged, for a reply as it comes and a folder as it is read."""
