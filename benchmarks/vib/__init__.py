"""The classifier on public data, beside its peers: python -m benchmarks.vib --help."""
