"""One script for each shipped model, which rebuilds it from its data."""
