"""Everything that is derived from a finished or unfinished run. No model is called here."""
