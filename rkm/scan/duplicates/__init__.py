"""Finding copies of an image, grouping them, and choosing the one that represents a group.

`search` runs the whole search. It takes candidate pairs from `pairs`, places one image in the other
with `aligning`, and lets `matching` and `edits` decide. `groups` then chooses each group's
representative, and asks `provenance` which file the others were made from. `look_alikes` forms the
wider groups of bursts and video frames. `reference` applies all this between a batch and the set
that it is scored against.
"""
