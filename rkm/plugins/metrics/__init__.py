"""Metrics of every method. Each file defines `measure`, from an `Outcome` to named numbers."""
