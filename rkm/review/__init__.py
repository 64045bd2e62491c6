"""A local page on which a person looks at a table's findings and decides on them."""
