"""The two-dimensional embedding of sky descriptors."""
