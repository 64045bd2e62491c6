"""The one training loop, with its optimizers, resuming, and the sharing of work under torchrun."""
