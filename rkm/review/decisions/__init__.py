"""The file of a reviewer's decisions, and which image each of its rows is about."""
