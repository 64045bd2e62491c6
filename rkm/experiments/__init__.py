"""Data sets, contamination and metrics, for the pipeline and the benchmarks."""
