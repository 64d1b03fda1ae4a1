"""Overlays and mask files, with no plotting library."""
