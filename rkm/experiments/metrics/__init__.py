"""The metrics by which the pipeline compares models."""
