"""How servers speak: providers, wire formats, their faults, and HTTP."""
