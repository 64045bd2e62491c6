"""Errors, seeds, atomic writes, devices and other helpers that every folder may use."""
