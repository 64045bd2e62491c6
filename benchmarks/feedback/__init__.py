"""Learning from decisions beside the fixed list: `python -m benchmarks.feedback --help`."""
