"""The record fields that need the sun's position or the lens: the sun, the sky view factor and the CIE sky type."""

from dataclasses import dataclass
from datetime import datetime

import cv2
import numpy as np

from skygauge.camera import photometry, radiance
from skygauge.camera.cie_fit import (
    MAX_RELATIVE_ERROR,
    SUN_EXCLUSION_DEG,
    CieFit,
    convert_to_angles,
    fit_cie_sky,
    fit_sun_position,
)
from skygauge.camera.lens import (
    Lens,
    Pinhole,
    RayGrid,
    compute_angular_distance,
    compute_ray_grid,
    direction,
)
from skygauge.camera.sun import compute_sun_position
from skygauge.camera.visibility import is_smooth_dome
from skygauge.core.arrays import Array, BoolMap, FloatMap, Size, get_image_size
from skygauge.core.record import RecordFields
from skygauge.media.color import compute_luminance, decode_srgb
from skygauge.media.frame import Frame
from skygauge.media.resize import compute_reduced_size, resize_image
from skygauge.pipeline.result import join_messages, round_bearing, round_value
from skygauge.pipeline.settings import Settings

FIT_PIXELS = 128 * 128  # about 60 cells per Tregenza patch
MIN_DOME_SEEN_FOR_SUN_FIT = 0.3  # in a narrower view, many positions and types fit equally well
# A fitted sun contradicts the given one if it is this far away and lowers the residual by this factor.
MIN_SUN_CONFLICT_DEG = 20.0
MAX_SUN_CONFLICT_RATIO = 0.5

type SunPosition = tuple[float, float]  # azimuth and elevation, in degrees


class DaylightFields(RecordFields, total=False):
    """Record fields, and the fit behind the CIE type."""

    cie_fit: CieFit


@dataclass(frozen=True, eq=False)
class LuminanceMap:
    """A frame's luminance on a grid of about `FIT_PIXELS` cells.

    Attributes
    ----------
    luminance : ndarray, shape (rows, columns)
        In the unit of the frame's linear pixel values.
    rays : RayGrid
    sky : bool array (rows, columns)
        The cells that are entirely sky.
    usable : bool array (rows, columns)
        The cells of `sky` that are not clipped.
    is_linear : bool
        False for an ordinary photo, whose camera response is approximated by the sRGB curve.
    sun_disc : ndarray, shape (3,), or None
        The unit vector toward the sun's disc, if the frame is linear and shows it.
    """

    luminance: FloatMap
    rays: RayGrid
    sky: BoolMap
    usable: BoolMap
    is_linear: bool
    sun_disc: Array | None


def get_frame_lens(frame: Frame, settings: Settings) -> Lens | None:
    """Return the lens of `frame`: the camera's, completed from the VIEW of a Radiance header if there is one."""
    if frame.view is None:
        return settings.camera.lens
    return radiance.convert_view_to_lens(frame.view, frame.size, settings.camera.lens)


def is_radiance_calibrated(frame: Frame) -> bool:
    """Return whether `frame` is a Radiance picture in W/(sr m2).

    Radiance and photometric merging tools write a VIEW or an EXPOSURE. Image libraries write ``EXPOSURE=1`` or nothing.
    """
    return frame.view is not None or frame.exposure not in (None, 1.0)


def compute_daylight_fields(
    frame: Frame, time: datetime | None, sky_mask: BoolMap | None, settings: Settings
) -> DaylightFields:
    """Compute the sun's position, the sky view factor and the CIE type of a frame.

    Parameters
    ----------
    frame : Frame
    time : datetime or None
        The capture time, with its zone if that is known.
    sky_mask : bool array (rows, columns), or None
        The sky on any grid that spans the frame. With None, only the sun's position is computed.
    settings : Settings

    Returns
    -------
    DaylightFields
        The record fields that could be measured, a ``message`` about the others, and ``cie_fit`` if a fit was made.
    """
    lens = get_frame_lens(frame, settings)
    sun, message = _get_sun_position(frame, time, settings, has_lens=lens is not None)
    fields: DaylightFields = {}
    if sun is not None:
        fields |= {"sun_azimuth": round_bearing(sun[0]), "sun_elevation": round_value(sun[1], 1)}
    if lens is not None and sky_mask is not None:
        if sun is not None:
            fields |= _compute_cie_fields_if_applicable(frame, sky_mask, lens, sun)
            message = fields.pop("message", None)
        if lens.knows_horizon:
            rays = compute_ray_grid(lens, frame.size, get_image_size(sky_mask))
            fields["sky_view_factor"] = round_value(photometry.compute_sky_view_factor(sky_mask, rays))
            if fields["sky_view_factor"] is None:
                message = join_messages(message, "The sky view factor requires a view of the whole hemisphere.")
    if message:
        fields["message"] = message
    return fields


def _get_sun_position(
    frame: Frame, time: datetime | None, settings: Settings, *, has_lens: bool
) -> tuple[SunPosition | None, str | None]:
    """Return the given or computed position of the sun, or None and the reason."""
    if settings.sun is not None:
        return settings.sun, None
    location = settings.camera.location or frame.location
    if location and time:
        if time.tzinfo is None:
            return None, "The sun's position is unknown, because the time has no zone. Set the camera's timezone."
        return compute_sun_position(time, location), None
    missing = " and no ".join(name for name, value in (("location", location), ("capture time", time)) if not value)
    return None, f"The CIE type needs the sun's position, and this frame has no {missing}." if has_lens else None


def _compute_cie_fields_if_applicable(frame: Frame, sky_mask: BoolMap, lens: Lens, sun: SunPosition) -> DaylightFields:
    if sun[1] < 0:
        return {"message": "The sun is below the horizon, where the CIE types do not apply."}
    if not lens.oriented:
        return {"message": "The CIE type needs the lens's heading."}
    return compute_cie_fields(compute_luminance_map(frame, sky_mask, lens), sun)


def compute_cie_fields(measurement: LuminanceMap, sun: SunPosition | None) -> DaylightFields:
    """Fit the CIE types, and return the fields ``cie_type``, ``cie_approximate``, ``cie_fit`` and ``message``.

    A fit that is not acceptable, or that contradicts `sun`, gives no ``cie_type``. With `sun` None, only the types that
    do not depend on the sun are compared.
    """
    fit = _fit_luminance_map(measurement, sun)
    if fit is None:
        return {"message": "Too little unclipped sky is in view for a CIE type."}
    if sun is not None and (apparent_sun := _find_conflicting_sun(measurement, sun, fit)):
        message = (
            f"No CIE type fits: the sun should be at {sun[0]:.0f},{sun[1]:.0f}, and the image has it at "
            f"{apparent_sun[0]:.0f},{apparent_sun[1]:.0f}. Check the sun, the capture time and the lens's orientation."
        )
        return {"cie_fit": fit, "message": message}
    if not fit.is_acceptable:
        message = (
            f"No CIE type fits: the relative error is {fit.relative_error:.2f} and the limit is {MAX_RELATIVE_ERROR}. "
            "The luminance is too uneven, as under broken cloud, or the lens is wrong."
        )
        return {"cie_fit": fit, "message": message}
    fields: DaylightFields = {"cie_type": fit.sky_type, "cie_approximate": not measurement.is_linear, "cie_fit": fit}
    if len(fit.plausible) > 1:
        fields["message"] = f"This view fits the CIE types {', '.join(map(str, fit.plausible))} about equally."
    return fields


def _fit_luminance_map(measurement: LuminanceMap, sun: SunPosition | None) -> CieFit | None:
    sun_direction = None if sun is None else direction(*sun)
    return fit_cie_sky(measurement.luminance, measurement.usable, measurement.rays, sun_direction)


def can_estimate_sun(measurement: LuminanceMap) -> bool:
    """Return whether the sun's disc is visible, or enough of the sky is in view to fit the sun's position."""
    usable_solid_angle = float(measurement.rays.solid_angle[measurement.usable].sum())
    return measurement.sun_disc is not None or usable_solid_angle >= MIN_DOME_SEEN_FOR_SUN_FIT * 2 * np.pi


def estimate_sun(measurement: LuminanceMap) -> SunPosition | None:
    """Return the position of the sun's disc, or else the fitted position, or None if the sky does not determine it."""
    if measurement.sun_disc is None:
        return fit_sun_position(measurement.luminance, measurement.usable, measurement.rays)
    return convert_to_angles(measurement.sun_disc)


def _find_conflicting_sun(measurement: LuminanceMap, sun: SunPosition, fit: CieFit) -> SunPosition | None:
    """Return the position of the sun in a linear image if it contradicts `sun`, with which `fit` was made."""
    if not (measurement.is_linear and can_estimate_sun(measurement)):
        return None
    if (apparent_sun := estimate_sun(measurement)) is None:
        return None
    distance_deg = compute_angular_distance(direction(*sun), direction(*apparent_sun))
    if distance_deg < (MIN_SUN_CONFLICT_DEG if measurement.sun_disc is None else SUN_EXCLUSION_DEG / 2):
        return None
    alternative = _fit_luminance_map(measurement, apparent_sun)
    return apparent_sun if alternative and alternative.residual < MAX_SUN_CONFLICT_RATIO * fit.residual else None


def is_open_dome(frame: Frame, settings: Settings) -> bool:
    """Return whether the lens shows only smooth sky, as in a rendering. The network has no cue for such an image."""
    lens = get_frame_lens(frame, settings)
    if lens is None or (isinstance(lens, Pinhole) and frame.linear is None):
        return False
    grid = compute_reduced_size(frame.size, FIT_PIXELS)
    rays = compute_ray_grid(lens, frame.size, grid)
    luminance = compute_frame_luminance(frame, grid)
    if frame.linear is not None and (sun := photometry.find_sun_disc(luminance, rays.above_horizon, rays)) is not None:
        luminance = photometry.remove_sun_disc(luminance, rays, sun)
    return is_smooth_dome(luminance, rays.above_horizon)


def compute_frame_luminance(frame: Frame, size: Size) -> FloatMap:
    """Return the luminance of `frame` at `size`, in the unit of its linear pixel values."""
    if frame.linear is None:
        return compute_luminance(decode_srgb(resize_image(frame.rgb, size)))
    linear = resize_image(frame.linear, size)
    return linear @ radiance.LUMINANCE_WEIGHTS if is_radiance_calibrated(frame) else compute_luminance(linear)


def compute_luminance_map(frame: Frame, sky_mask: BoolMap, lens: Lens) -> LuminanceMap:
    """Resample `frame` and its `sky_mask`, which may have any size, to the grid of the CIE fit."""
    grid = compute_reduced_size(frame.size, FIT_PIXELS)
    rays = compute_ray_grid(lens, frame.size, grid)
    luminance = compute_frame_luminance(frame, grid)
    sky = _downsample_interior(sky_mask, grid) & rays.above_horizon
    # A cell at the skyline or at the rim of the image circle is mixed with ground or black.
    sky = cv2.erode(sky.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    is_linear = frame.linear is not None
    unclipped = photometry.compute_unclipped_mask(frame.rgb if frame.linear is None else frame.linear)
    return LuminanceMap(
        luminance=luminance,
        rays=rays,
        sky=sky,
        usable=sky & _downsample_interior(unclipped, grid),
        is_linear=is_linear,
        sun_disc=photometry.find_sun_disc(luminance, sky, rays) if is_linear else None,
    )


def _downsample_interior(mask: BoolMap, size: Size) -> BoolMap:
    """Return `mask` at `size`, true only for cells that are almost entirely inside it."""
    return resize_image(mask.view(np.uint8) * np.uint8(255), size) > 250
