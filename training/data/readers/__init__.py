"""One reader for each kind of training data."""
