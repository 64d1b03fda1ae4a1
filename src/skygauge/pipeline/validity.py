"""The rule for which pixels of a frame can be measured, shared by all camera methods."""

from functools import lru_cache

import numpy as np

from skygauge.camera.lens import Lens, compute_ray_grid
from skygauge.camera.visibility import is_too_dark
from skygauge.core.arrays import RGB, BoolMap, Size
from skygauge.core.record import RecordFields
from skygauge.media.frame import Frame
from skygauge.media.masks import check_mask_fits
from skygauge.media.resize import resize_mask
from skygauge.pipeline.result import NO_SKY, TOO_DARK
from skygauge.pipeline.settings import Settings


def compute_valid_region(frame: Frame, settings: Settings, size: Size, lens: Lens | None = None) -> BoolMap | None:
    """Return where sky can be: inside the mask, above the lens's horizon, and opaque.

    Parameters
    ----------
    frame : Frame
    settings : Settings
    size : (width, height)
        The size of the result, which spans the frame.
    lens : Lens, optional
        Replaces the lens of `settings.camera`.

    Returns
    -------
    bool array (height, width), or None if every pixel is valid.

    Raises
    ------
    InputError
        If the mask's aspect ratio is not the frame's.
    """
    parts = []
    if settings.mask is not None:
        check_mask_fits(settings.mask, frame.size)
        parts.append(resize_settings_mask(settings, size))
    lens = lens or settings.camera.lens
    if lens and lens.knows_horizon:
        parts.append(compute_ray_grid(lens, frame.size, size).above_horizon)
    if frame.opaque is not None:
        parts.append(resize_mask(frame.opaque, size))
    return np.logical_and.reduce(parts) if parts else None


@lru_cache(maxsize=16)
def resize_settings_mask(settings: Settings, size: Size) -> BoolMap:
    """Return `settings.mask`, which must be set, at `size`."""
    assert settings.mask is not None
    return resize_mask(settings.mask, size)


def check_region(rgb: RGB, region: BoolMap | None) -> RecordFields | None:
    """Return the fields of a `no_sky` or `too_dark` record if `region` of `rgb` is empty or dark, and else None."""
    if region is not None and not region.any():
        return NO_SKY
    return TOO_DARK if is_too_dark(rgb, region) else None
