"""Neural layers and losses. They know nothing of the training loop."""
