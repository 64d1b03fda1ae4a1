"""Cloud motion in a sequence of frames."""

from dataclasses import dataclass, replace

import numpy as np

from skygauge.camera.cloud_layer import get_cloud_layer
from skygauge.camera.displacement import NOISE_PX, STILL_PX, Displacement, DisplacementSearch
from skygauge.camera.ego_motion import (
    IDENTITY,
    compute_center_displacement,
    estimate_camera_motion,
    find_ground_corners,
)
from skygauge.camera.flow import compute_farneback_flow, compute_trackable_mask
from skygauge.camera.lens import Lens, compute_bearing
from skygauge.core.arrays import RGB, Array, BoolMap, FloatMap, Size, get_image_size
from skygauge.media.resize import resize_mask

HISTORY_FRAMES = 9
HISTORY_S = 10.0
# A measurement is a mean over its lag, so it is repeated only when this fraction of the lag is new.
REFRESH_FRACTION = 0.125
MIN_COHERENCE = 0.3  # below it, the vectors have no common direction
PUBLISHED_STEP_S = 3.0  # between the daylit-sky study's samples
_SURE_GROUND_LOGIT = -2.0
_MAX_FARNEBACK_VECTORS = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class Motion:
    """The motion of the clouds in one frame.

    Attributes
    ----------
    speed_px_s : float
        Mean speed, in source pixels per second.
    direction_deg : float or None
        Where the clouds move to, in degrees clockwise from the top. None if the vectors have no common direction.
    confidence : float
        In [0, 1]. It ranks measurements, and is not a probability.
    positions : ndarray, shape (count, 2)
        The (x, y) of each tracked cell in source pixels, with y downward.
    velocities : ndarray, shape (count, 2)
        The velocity of each cell, in source pixels per second.
    is_coherent : bool
        Whether the clouds move, and in a common direction on the cloud layer.
    includes_camera_motion : bool
        Whether the camera moved and its motion was not removed.
    camera_drift_px : float
        How far the view has moved horizontally since the camera was last fixed, in source pixels.
    """

    speed_px_s: float
    direction_deg: float | None
    confidence: float
    positions: Array
    velocities: Array
    is_coherent: bool
    includes_camera_motion: bool = False
    camera_drift_px: float = 0.0


def _create_motion(
    positions: Array, velocities: Array, *, is_still: bool, quality: float, layer_coherence: float | None = None
) -> Motion:
    speed = float(np.hypot(*velocities.T).mean())
    mean_x, mean_y = velocities.mean(axis=0)
    image_coherence = float(np.hypot(mean_x, mean_y)) / max(speed, 1e-12)
    coherence = image_coherence if layer_coherence is None else layer_coherence
    is_coherent = not is_still and coherence >= MIN_COHERENCE
    has_direction = is_coherent and image_coherence >= MIN_COHERENCE
    return Motion(
        speed_px_s=speed,
        direction_deg=float(compute_bearing(mean_x, -mean_y)) if has_direction else None,
        confidence=min(1.0, quality if is_still else quality * coherence),
        positions=positions,
        velocities=velocities,
        is_coherent=is_coherent,
    )


def _find_corners(gray: Array, sky_logits: FloatMap) -> Array:
    return find_ground_corners(gray, resize_mask(sky_logits < _SURE_GROUND_LOGIT, get_image_size(gray)))


class DisTracker:
    """Measures motion against a history of small grey frames, whose lags grow geometrically.

    Parameters
    ----------
    source_size : (int, int)
        Width and height of the source frames.
    lens : Fisheye, Equirectangular or Pinhole, optional
        With it, clouds are tracked on the cloud plane.
    """

    def __init__(self, source_size: Size, lens: Lens | None = None) -> None:
        self._source_size = source_size
        self._lens = lens
        self._history: list[tuple[float, Array]] = []  # offset in seconds and frame, newest first
        self._sample_offsets_s: list[float] = []
        self._displacement: Displacement | None = None
        self._motion: Motion | None = None
        self._measured_s = 0.0
        self._drift_px = 0.0

    def add_frame(self, offset_s: float, gray: Array) -> None:
        """Add a uint8 grey frame to the history."""
        oldest_s = min([offset_s - HISTORY_S, *self._sample_offsets_s])
        self._history = [(offset_s, gray), *(entry for entry in self._history if oldest_s <= entry[0] < offset_s)]
        if len(self._history) > HISTORY_FRAMES:
            lags = [offset_s - frame_offset_s for frame_offset_s, _ in self._history]
            del self._history[min(range(2, len(lags) - 1), key=lambda index: lags[index + 1] / lags[index - 1])]

    def measure_motion(
        self, offset_s: float, gray: Array, sky: BoolMap, sky_logits: FloatMap, *, view_changed: bool = False
    ) -> Motion | None:
        """Measure the motion up to a frame, and add the frame to the history.

        Parameters
        ----------
        offset_s : float
            The frame's time, in seconds.
        gray : ndarray of uint8, shape (rows, columns)
        sky : ndarray of bool, of any size
            Where clouds are tracked.
        sky_logits : ndarray of float, of any size
            The sky before any mask is applied. The camera's own motion is measured where it is surely ground.
        view_changed : bool, default False
            Whether the skyline has moved since the previous frame, which forces a new measurement.

        Returns
        -------
        Motion or None
            None if there is no earlier frame, or nothing in the sky can be tracked.
        """
        lag_s = self._displacement.lag_s if self._displacement else 0.0
        if view_changed or self._motion is None or not 0 < offset_s - self._measured_s < REFRESH_FRACTION * lag_s:
            self._update_motion(offset_s, gray, sky, sky_logits)
        self._sample_offsets_s = [*self._sample_offsets_s[-2:], offset_s]
        self.add_frame(offset_s, gray)
        return self._motion

    def _update_motion(self, offset_s: float, gray: Array, sky: BoolMap, sky_logits: FloatMap) -> None:
        elapsed_s = offset_s - self._measured_s
        previous = self._displacement
        self._measured_s = offset_s
        self._displacement = self._motion = None
        earlier = {offset_s - time_s: frame for time_s, frame in self._history if time_s < offset_s}
        if not earlier:
            return
        grid = get_image_size(gray)
        trackable = compute_trackable_mask(earlier[min(earlier)], gray, resize_mask(sky, grid))
        layer = get_cloud_layer(self._lens, self._source_size, grid)
        search = DisplacementSearch(earlier, gray, trackable, _find_corners(gray, sky_logits), layer)
        found = self._displacement = search.find_displacement(previous)
        if found is None or (not found.is_moving and found.distance > NOISE_PX):
            return
        scale = np.divide(self._source_size, grid)
        transform = search.get_camera_transform(found.lag_s)
        residual_px = 0.0
        if transform is None or transform is IDENTITY:
            self._drift_px = 0.0
        else:
            camera_shift = compute_center_displacement(transform, gray)
            self._drift_px += camera_shift[0] * scale[0] * elapsed_s / found.lag_s
            # Alignment leaves a residual in proportion to the camera's motion, which must not be read as wind.
            residual_px = 0.15 + 0.05 * float(np.hypot(*camera_shift))
        is_still = not found.is_moving or found.distance < residual_px
        # In a still sky the shifts are noise, whose lengths would add up to a speed.
        shifts = np.broadcast_to(found.shifts.mean(axis=0), found.shifts.shape) if is_still else found.shifts
        motion = _create_motion(
            found.positions * scale,
            shifts * scale / found.lag_s,
            is_still=is_still,
            quality=found.correlation * found.matched_fraction**0.5 * min(1.0, len(found.shifts) / 6),
            layer_coherence=found.coherence,
        )
        self._motion = replace(motion, camera_drift_px=abs(self._drift_px))


class FarnebackTracker:
    """The daylit-sky study's measure: the mean flow over the sky between sampled frames, at full resolution."""

    def __init__(self) -> None:
        self._previous: tuple[float, Array, Array] | None = None  # offset in seconds, green channel, small grey frame

    def measure_motion(
        self, offset_s: float, rgb: RGB, gray: Array, sky: BoolMap, sky_logits: FloatMap
    ) -> Motion | None:
        """Return the motion since the previous call's frame, or None for the first.

        `rgb` is the full-size frame. The other parameters are those of `DisTracker.measure_motion`.
        """
        previous = self._previous
        green = np.ascontiguousarray(rgb[..., 1])
        self._previous = offset_s, green, gray
        sky = resize_mask(sky, get_image_size(green))
        if previous is None or offset_s <= previous[0] or not sky.any():
            return None
        previous_s, previous_green, previous_gray = previous
        shifts = compute_farneback_flow(previous_green, green)[sky]
        is_still = float(np.hypot(*shifts.mean(axis=0))) < STILL_PX
        positions = np.argwhere(sky)[:, ::-1] + 0.5
        motion = _create_motion(positions, shifts / (offset_s - previous_s), is_still=is_still, quality=1.0)
        step = max(1, len(shifts) // _MAX_FARNEBACK_VECTORS)
        transform = estimate_camera_motion(previous_gray, gray, _find_corners(gray, sky_logits))
        return replace(
            motion,
            positions=motion.positions[::step].copy(),
            velocities=motion.velocities[::step].copy(),
            includes_camera_motion=transform is not None and transform is not IDENTITY,
        )
