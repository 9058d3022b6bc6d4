"""From what was said to evidence, and from evidence to scores."""
