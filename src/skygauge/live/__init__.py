"""Live cameras: frame sources, the alert state and its publishers."""
