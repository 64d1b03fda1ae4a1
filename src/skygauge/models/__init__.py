"""Model directories: cards, loading and the shipped weights."""
