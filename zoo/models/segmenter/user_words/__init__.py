"""A user's own words: finding them in a text, and deciding where they stay whole."""
