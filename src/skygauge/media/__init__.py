"""Decoding of photos, HDR captures, astronomical images and videos into frames, with their capture times."""
