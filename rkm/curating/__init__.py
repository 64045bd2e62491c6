"""From a table of findings and a person's decisions to a clean set."""
