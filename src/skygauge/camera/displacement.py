"""The displacement of the cloud layer between one frame and each of several earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skygauge.camera.cloud_layer import CloudLayer, CloudPlane, compute_weighted_median
from skygauge.camera.ego_motion import IDENTITY, compute_center_displacement, estimate_camera_motion
from skygauge.camera.flow import CellDisplacements, estimate_flow
from skygauge.camera.plane_correlation import find_plane_shift
from skygauge.core.arrays import Array, BoolMap, get_image_size

STILL_PX = 0.12  # the displacement that noise and compression give a still sky
NOISE_PX = 1.5  # how far compression scatters the shifts of a faint, still sky
# Displacements, as fractions of the frame's shorter side, that are large enough to be accurate and can be tracked.
MIN_ACCURATE_SHIFT, MAX_TRACKABLE_SHIFT = 0.025, 0.16
MAX_LAG_RATIO = 12  # between one refinement and the next


@dataclass(frozen=True, eq=False)
class Displacement:
    """The clouds' displacement over `lag_s` seconds, without outliers or the camera's own motion.

    `shifts` are the velocities at `positions` times `lag_s`, in pixels.
    """

    lag_s: float
    positions: Array
    shifts: Array
    layer_shift: Array | None  # the median in layer coordinates; None if no cell is on the layer
    distance: float  # the mean length of `shifts`
    coherence: float  # agreement of the directions on the layer, in [0, 1]
    correlation: float
    matched_fraction: float

    @property
    def is_moving(self) -> bool:
        """Whether the shifts are cloud motion: they agree, or they correlate too well to be noise."""
        is_well_matched = self.correlation > 0.93 and self.distance > NOISE_PX
        return self.distance > STILL_PX and (self.coherence > 0.75 or is_well_matched)

    def predict_layer_shift(self, lag_s: float) -> Array | None:
        """Return the layer's shift over `lag_s` at the same velocity, or None if the cells have no common one."""
        if self.layer_shift is None or self.coherence <= 0.7:
            return None
        return self.layer_shift * (lag_s / self.lag_s)


def _compute_lengths(vectors: Array) -> Array:
    return np.hypot(vectors[:, 0], vectors[:, 1])


def _summarize_cells(cells: CellDisplacements, layer: CloudLayer, applied_shift: Array, lag_s: float) -> Displacement:
    """Add `applied_shift`, by which the earlier frame was warped, to the residual `cells`, and drop outliers."""
    weights = layer.convert_to_layer(cells.positions)[1]
    on_layer = np.count_nonzero(weights) >= 2
    keep = weights > 0 if on_layer else np.ones(len(weights), bool)
    positions, weights, correlations = cells.positions[keep], weights[keep], cells.correlations[keep]
    if on_layer:
        jacobians = layer.compute_jacobians(positions)
    else:
        jacobians, weights = np.broadcast_to(np.eye(2), (len(positions), 2, 2)), np.ones(len(positions))
    inverses = np.linalg.inv(jacobians)
    shifts = cells.shifts[keep] + inverses @ applied_shift
    layer_shifts = np.matvec(jacobians, shifts)
    layer_lengths = _compute_lengths(layer_shifts)
    # Dirt, glare and mislabelled ground are stationary among moving clouds, and a mismatch is far from the median.
    moving = layer_lengths >= 0.3 * np.quantile(layer_lengths, 0.75)
    deviations = _compute_lengths(shifts - inverses @ compute_weighted_median(layer_shifts[moving], weights[moving]))
    inliers = moving & (deviations <= 4 * np.median(deviations[moving]) + 1e-6)
    lengths = _compute_lengths(shifts[inliers])
    resultant = (lengths / np.maximum(layer_lengths[inliers], 1e-12)) @ layer_shifts[inliers]
    return Displacement(
        lag_s=lag_s,
        positions=positions[inliers],
        shifts=shifts[inliers],
        layer_shift=compute_weighted_median(layer_shifts[inliers], weights[inliers]) if on_layer else None,
        distance=float(lengths.mean()),
        coherence=float(np.hypot(*resultant) / max(lengths.sum(), 1e-9)),
        correlation=float(correlations[inliers].mean()),
        matched_fraction=cells.matched_fraction,
    )


class DisplacementSearch:
    """Finds the earlier frame that gives the most accurate displacement, from coarse to fine.

    Parameters
    ----------
    earlier : mapping of float to ndarray
        uint8 grey frames by their lag in seconds. It must not be empty.
    gray : ndarray of uint8, shape (rows, columns)
        The current frame.
    trackable : ndarray of bool, shape (rows, columns)
    ground_corners : ndarray of float32, shape (count, 2)
        Points of the current frame on which the camera's own motion is measured.
    layer : ImageLayer or CloudPlane
    """

    def __init__(
        self, earlier: Mapping[float, Array], gray: Array, trackable: BoolMap, ground_corners: Array, layer: CloudLayer
    ) -> None:
        self._earlier = earlier
        self._gray = gray
        self._trackable = trackable
        self._ground_corners = ground_corners
        self._layer = layer
        self._lags = sorted(earlier)
        self._min_accurate_px = MIN_ACCURATE_SHIFT * min(gray.shape)
        self._max_trackable_px = MAX_TRACKABLE_SHIFT * min(gray.shape)
        self._ground_transforms: dict[float, Array | None] = {}
        self._has_correlation_peak = False

    def get_camera_transform(self, lag_s: float) -> Array | None:
        """Return the image transform (2, 3) of the camera's motion over `lag_s`, as `estimate_camera_motion` does."""
        transform = self._get_ground_transform(lag_s)
        return (
            IDENTITY if transform is not None and transform is not IDENTITY and self._is_ground_swaying else transform
        )

    def _is_camera_motion_lost(self, lag_s: float) -> bool:
        """Return whether the camera moves, but the ground cannot be tracked as far back as `lag_s`."""
        if self.get_camera_transform(lag_s) is not None:
            return False
        latest = self.get_camera_transform(self._lags[0])
        return latest is not None and latest is not IDENTITY

    def find_displacement(self, previous: Displacement | None) -> Displacement | None:
        """Return the best displacement, or None. The lag and velocity of the `previous` frame's are tried first."""
        if previous and previous.matched_fraction > 0.6:
            lag_s = min(self._lags, key=lambda lag: abs(lag - previous.lag_s))
            found = self._refine(lag_s, previous) if lag_s > self._lags[0] else None
            if found and found.distance < 1.5 * self._max_trackable_px:
                if found.distance > self._min_accurate_px or lag_s == self._lags[-1]:
                    return found
                if found.is_moving and found.distance > NOISE_PX:
                    return self._extend_lag(found)
        found = self._measure_shortest_lag()
        if found is None or (found.distance > NOISE_PX and not found.is_moving):
            return None
        best = self._extend_lag(found)
        if best is found and not best.is_moving and len(self._lags) > 1:
            # The sky looks still, but differs from older frames: the latest frame may be a duplicate of this one.
            del self._lags[0]
            return self.find_displacement(None)
        # In a smooth sky some quantisation bands match by chance, so a weak match needs a second lag or a clear peak.
        is_weak = best is found and not self._has_correlation_peak and best.matched_fraction < 0.55
        return None if is_weak and best.correlation < 0.85 else best

    def _measure_shortest_lag(self) -> Displacement | None:
        lag_s = self._lags[0]
        if not isinstance(self._layer, CloudPlane) or self._layer.plan_view is None:
            return self._measure(lag_s, None)
        earlier, mask = self._align_ground(lag_s)
        shift = find_plane_shift(earlier, self._gray, self._trackable & (mask == 255), self._layer.plan_view)
        if shift is not None:
            self._has_correlation_peak = True
            cell_size = self._layer.plan_view.cell_size
            found = self._measure(lag_s, shift if np.hypot(*shift) > 1.5 * cell_size else None)
            # The peak's error of up to a cell is a large part of a small shift, and biases the flow in perspective.
            if found and found.distance > NOISE_PX and np.hypot(*shift) < 4 * cell_size:
                return self._refine(lag_s, found) or found
            return found
        # Flow returns vectors even for unrelated skies. Without a correlation peak, only a close match is evidence.
        found = self._measure(lag_s, None)
        is_close_match = found and found.matched_fraction > 0.6 and found.correlation > 0.9
        return found if found and is_close_match and (found.coherence > 0.9 or found.distance < NOISE_PX) else None

    def _extend_lag(self, best: Displacement) -> Displacement:
        """Measure over ever longer lags. Compression freezes slow motion between neighbouring frames."""
        while best.distance < 2 * self._min_accurate_px:
            speed_px_s = best.distance * best.coherence / best.lag_s
            longer = [lag for lag in self._lags if lag > best.lag_s and speed_px_s * lag < self._max_trackable_px]
            candidates = [lag for lag in longer if lag <= MAX_LAG_RATIO * best.lag_s] or longer[:1]
            if not candidates or (found := self._refine(candidates[-1], best)) is None:
                break
            best = found
        return best

    def _refine(self, lag_s: float, initial: Displacement) -> Displacement | None:
        """Measure over `lag_s`, starting from the `initial` velocity. None if the clouds have changed too much."""
        if self._is_camera_motion_lost(lag_s):
            return None
        found = self._measure(lag_s, initial.predict_layer_shift(lag_s))
        if found and (found.matched_fraction > 0.6 or (found.matched_fraction > 0.25 and found.coherence > 0.9)):
            return found
        return None

    def _measure(self, lag_s: float, initial_shift: Array | None, *, align_ground: bool = True) -> Displacement | None:
        earlier, mask = self._align_ground(lag_s) if align_ground else (self._earlier[lag_s], self._trackable_uint8)
        applied_shift = np.zeros(2)
        if initial_shift is not None:
            earlier, mask, applied_shift = self._layer.translate_image(earlier, mask, initial_shift)
        cells = estimate_flow(earlier, self._gray, self._trackable & (mask == 255))
        return None if cells is None else _summarize_cells(cells, self._layer, applied_shift, lag_s)

    @cached_property
    def _trackable_uint8(self) -> Array:
        return self._trackable.view(np.uint8) * np.uint8(255)

    def _align_ground(self, lag_s: float) -> tuple[Array, Array]:
        """Return an earlier frame as the camera in its current pose would have seen it, and its trackable mask."""
        earlier, mask = self._earlier[lag_s], self._trackable_uint8
        if (transform := self.get_camera_transform(lag_s)) is None or transform is IDENTITY:
            return earlier, mask
        size = get_image_size(earlier)
        aligned = cv2.warpAffine(earlier, transform, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return aligned, mask & cv2.warpAffine(mask, transform, size)  # burnt-in text moves with the camera

    def _get_ground_transform(self, lag_s: float) -> Array | None:
        if lag_s not in self._ground_transforms:
            self._ground_transforms[lag_s] = estimate_camera_motion(
                self._earlier[lag_s], self._gray, self._ground_corners
            )
        return self._ground_transforms[lag_s]

    @cached_property
    def _is_ground_swaying(self) -> bool:
        """Whether the ground moves while the camera does not, as trees in the wind do.

        Clouds move at a constant velocity. If the ground does not, the sky shows whether it shares the irregular part.
        """
        transforms = {lag: self._get_ground_transform(lag) for lag in self._lags[:4]}
        ground = {
            lag: compute_center_displacement(transform, self._gray)
            for lag, transform in transforms.items()
            if transform is not None
        }
        if not ground:
            return False
        shortest, *others = ground
        irregularities = {lag: float(np.hypot(*(ground[shortest] - ground[lag] * shortest / lag))) for lag in others}
        if not irregularities or max(irregularities.values()) < 0.3:
            return False
        longer = max(irregularities, key=irregularities.__getitem__)
        first = self._measure(shortest, None, align_ground=False)
        second = first and self._measure(longer, first.predict_layer_shift(longer), align_ground=False)
        if first is None or second is None:
            return False
        sky_irregularity = np.median(first.shifts, axis=0) - np.median(second.shifts, axis=0) * shortest / longer
        return bool(np.hypot(*sky_irregularity) < irregularities[longer] / 2)
