"""Default values that the command line needs without importing NumPy."""

DEFAULT_SAMPLE_STEP_S = 3.0  # between a video's samples, as in the daylit-sky study
