"""Playing many conversations at once, and recording them."""
