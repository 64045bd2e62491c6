"""One file for each scheme, model, kind of damage or metric. See docs/extending.md."""
