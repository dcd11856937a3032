"""`zoo collect`: titles and first sentences from a MediaWiki site or dump."""
