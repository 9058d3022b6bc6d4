"""A request in, a reply out, whatever stands behind it."""
