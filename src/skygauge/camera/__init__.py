"""Arrays to measurements. Nothing here opens a file or prints."""
