"""One module per family of image formats. Each parses a header into a `StoredImage`."""
