"""Detection of a camera that keeps sending the same image."""

from dataclasses import dataclass

import numpy as np

from skygauge.core.arrays import RGB

# A burnt-in clock keeps running over a frozen image and covers up to about 2% of it. Sensor noise changes most pixels.
MAX_FROZEN_CHANGED_FRACTION = 0.03


@dataclass(frozen=True)
class FreezeResult:
    """The comparison of an image with its predecessors.

    Attributes
    ----------
    is_duplicate : bool
        Whether every pixel equals that of the previous image.
    frozen_since : float or None
        The timestamp of the first image in a run of nearly identical ones, or None if the image is new.
    """

    is_duplicate: bool
    frozen_since: float | None


class FreezeDetector:
    """Compares decoded pixels, because a frozen camera may still change file names and metadata."""

    def __init__(self) -> None:
        self._previous: RGB | None = None
        self._reference: RGB | None = None
        self._reference_timestamp = 0.0

    def compare_image(self, rgb: RGB, timestamp: float) -> FreezeResult:
        """Compare `rgb` (height, width, 3), captured at Unix time `timestamp`, with the preceding images."""
        is_duplicate = self._previous is not None and np.array_equal(rgb, self._previous)
        self._previous = rgb
        if self._reference is not None and self._reference.shape == rgb.shape:
            changed_fraction = (rgb != self._reference).any(axis=2).mean()
            if changed_fraction <= MAX_FROZEN_CHANGED_FRACTION:
                return FreezeResult(is_duplicate, self._reference_timestamp)
        self._reference = rgb
        self._reference_timestamp = timestamp
        return FreezeResult(is_duplicate, None)
