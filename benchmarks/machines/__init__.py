"""The parts of `benchmarks.family`."""
