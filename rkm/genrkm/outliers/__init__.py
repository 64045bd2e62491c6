"""Finding the outliers among the training images, and giving every image a weight."""
