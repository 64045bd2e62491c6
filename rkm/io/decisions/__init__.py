"""Review decisions."""
