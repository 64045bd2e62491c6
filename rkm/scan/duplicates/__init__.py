"""Finding copies of an image, grouping them, and choosing the one that represents a group."""
