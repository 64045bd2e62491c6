"""The package in which pickles of release 1.0 look for the attention layer."""
