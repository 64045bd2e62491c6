"""Reading and writing users' files: sets of images, tables and model files."""
