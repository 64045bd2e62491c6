"""Layers and pretrained networks, with no loss and no loop."""
