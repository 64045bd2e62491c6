"""The measures by which the pipeline judges a model."""
