"""A second opinion on each verdict, read from words and their context. The official matcher stays the headline."""
