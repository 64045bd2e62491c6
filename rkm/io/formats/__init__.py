"""What is particular to each image format. Other code reads images through `rkm.io.decoding`."""
