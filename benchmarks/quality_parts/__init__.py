"""The cases and measurements of `benchmarks/quality.py`."""
