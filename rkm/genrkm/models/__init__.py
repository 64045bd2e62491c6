"""The generative models: Gen-RKM, the Stiefel RKM and the VAE baselines."""
