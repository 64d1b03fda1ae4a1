"""Synthesis and augmentation of training samples."""
