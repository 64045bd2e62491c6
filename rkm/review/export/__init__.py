"""Writing the clean set that follows from a table and the decisions."""
