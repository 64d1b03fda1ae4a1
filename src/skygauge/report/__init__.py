"""The HTML report of a results store."""
