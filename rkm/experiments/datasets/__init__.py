"""The published data sets, the drawn ones, and a user's own."""
