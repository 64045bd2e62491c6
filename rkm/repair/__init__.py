"""`Repairer`, which removes noise and JPEG blocks from images at their own size."""
