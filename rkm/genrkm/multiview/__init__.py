"""`MultiViewGenRKM`, which learns one latent space for images, labels and vectors."""
