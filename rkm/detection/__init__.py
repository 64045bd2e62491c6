"""Features in; scores, cuts and reasons out."""
