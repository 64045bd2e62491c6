"""Where benchmarks' images come from. Images are uint8 arrays, (N, H, W, C)."""
