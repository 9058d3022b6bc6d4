"""Formats 1 and 2, read as the entries that today's format would hold. The file is never rewritten."""
