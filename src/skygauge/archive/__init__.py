"""The results store, its exports and incremental analysis."""
