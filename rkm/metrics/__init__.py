"""Measures of detection and of image quality."""
