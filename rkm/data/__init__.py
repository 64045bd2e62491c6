"""Image sources and contamination. Images are uint8 arrays, (N, H, W, C)."""
