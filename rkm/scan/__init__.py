"""`Scanner`, which finds what is wrong with a set of images by a frozen network's features."""
