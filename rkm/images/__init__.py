"""From files and arrays to pixels, and ways to spoil them."""
