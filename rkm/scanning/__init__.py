"""From pictures to their features, which are cached, and on to the checks' findings."""
