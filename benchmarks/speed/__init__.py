"""Text Zoo against what users would pick instead. Run `python -m benchmarks.speed --help`."""
