"""The HTTP service, its pages, and the live station's server."""
