"""The study's published settings. This module imports nothing, so that the command line can show them."""

DEFAULT_PATCH_SIZE = 96
DEFAULT_STRIDE = 64
DEFAULT_MIN_VALID = 0.9
PUBLISHED_MODELS = ("baseline", "a", "b", "c", "d", "cnn")
