"""The network for a camera's own noise: how its weights are made, and how well it does."""
