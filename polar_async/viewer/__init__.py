"""The HTML report: one offline file. All scores are worked out here; the page's script only shows them."""
