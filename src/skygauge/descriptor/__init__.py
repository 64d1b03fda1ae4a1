"""Training and evaluation of the sky image descriptor."""
