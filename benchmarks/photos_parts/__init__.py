"""Parts of benchmarks/photos.py."""
