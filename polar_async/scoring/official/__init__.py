"""The benchmark's own matcher, which gives the headline scores."""
