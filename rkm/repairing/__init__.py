"""Mending noise and JPEG blocks in image files, at their own size."""
