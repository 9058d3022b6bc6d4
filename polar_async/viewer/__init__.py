"""The report as a page, served or in one file. All scores are worked out here; its script only shows them."""
