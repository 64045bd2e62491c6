"""Tables and figures from runs of the pipeline.

`python -m paper` makes those of the paper, `python -m paper.sweep` those of a sweep, and
`python -m paper.docs` writes the docs' tables from `metrics/`.
"""
