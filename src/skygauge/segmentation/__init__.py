"""Training and evaluation of the sky segmentation network."""
