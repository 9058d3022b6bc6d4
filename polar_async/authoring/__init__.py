"""New instances: symbolic records, their texts, and the checks on both."""
