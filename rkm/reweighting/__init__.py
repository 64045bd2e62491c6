"""The only place where models and detection meet."""
