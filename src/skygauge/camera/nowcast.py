"""A short-term forecast of cloud probability, cloud cover and sun occlusion for one camera."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skygauge.camera.advection import Advection, sample_probability
from skygauge.camera.cloud_layer import create_cell_centers
from skygauge.camera.forecast_blend import ForecastBlend
from skygauge.camera.lens import Lens, compute_ray_grid
from skygauge.camera.motion import Motion
from skygauge.core.arrays import Array, FloatMap, Size
from skygauge.core.record import Forecast
from skygauge.media.resize import compute_reduced_size

MAP_PIXELS = 128 * 96
# The prior weights for clouds that form and dissolve. The more rigidly they move, the more goes to advection.
_MAP_PRIOR = (0.1, 0.45, 0.45)  # persistence, blurred persistence, advection
_COVER_PRIOR = (1.0, 0.0)  # persistence, advection
_SUN_PRIOR = (0.2, 0.05, 0.55, 0.2)  # persistence, recent mean, recent mean plus the advected change, advection
_MIN_COVER_WEIGHT = 0.15  # a smaller weight is no evidence that advection beats persistence
_DARKNESS_GAIN = 4.0  # occlusion per unit of log brightness: dark cloud is thick, and thin cloud lets the sun through
_AUREOLE_CELLS = 3.0  # about 7 degrees at a fisheye's zenith
_PATH_POINT_COUNT = 24

type Point = tuple[float, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Nowcast:
    """The maps behind a frame's `forecast`. They span the frame at about 12,000 pixels, and are NaN outside the sky.

    Attributes
    ----------
    cloud_probability : dict of float to ndarray of float32, shape (rows, columns)
        The forecast for each lead time in minutes.
    velocity : ndarray of float32, shape (rows, columns, 2)
        The smoothed motion field (x, y), in source pixels per second, with y downward.
    sun_path : ndarray, shape (count, 3)
        Lead time in minutes, x and y in source pixels: where the clouds are now that reach the sun at that lead time.
        It is empty if the sun's position is unknown, and ends where the path leaves the view.
    """

    cloud_probability: dict[float, FloatMap]
    velocity: Array
    sun_path: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """What the nowcast needs of one frame. The maps have any one size, and values in [0, 1]."""

    offset_s: float
    cloud_probability: FloatMap
    brightness: FloatMap
    sky: FloatMap
    cloud_cover: float
    motion: Motion | None
    sun_occlusion: float | None
    sun_positions: Mapping[float, Point]  # in source pixels, by lead time in minutes, with 0 for now


class _LeadState:
    """The blends of one lead time."""

    def __init__(self, lead_min: float) -> None:
        self.lead_s = 60 * lead_min
        self.map_blend = ForecastBlend(self.lead_s, _MAP_PRIOR, prior_strength=0.05)
        self.cover_blend = ForecastBlend(self.lead_s, _COVER_PRIOR, prior_strength=0.03)
        self.sun_blend = ForecastBlend(self.lead_s, _SUN_PRIOR, prior_strength=10.0)
        self.mean_occlusion: float | None = None

    def update(self, observation: Observation, masked_probability: FloatMap, step_s: float, confidence: float) -> None:
        """Verify earlier forecasts, and set the priors for the motion's recent `confidence`."""
        rigidity = confidence ** max(self.lead_s / 60, 4)
        for blend, prior, observed in (
            (self.map_blend, _MAP_PRIOR, masked_probability),
            (self.cover_blend, _COVER_PRIOR, observation.cloud_cover),
            (self.sun_blend, _SUN_PRIOR, observation.sun_occlusion),
        ):
            blend.prior_weights = (1 - rigidity) * np.array(prior) + rigidity * np.eye(len(prior))[-1]
            if observed is not None:
                blend.verify(observation.offset_s, observed, step_s=step_s)
        if observation.sun_occlusion is None or self.mean_occlusion is None:
            self.mean_occlusion = observation.sun_occlusion
        else:
            gain = -math.expm1(-step_s / (0.4 * self.lead_s))
            self.mean_occlusion += gain * (observation.sun_occlusion - self.mean_occlusion)


class Nowcaster:
    """Advects each frame's clouds, and weights the result against persistence by its recent errors.

    Parameters
    ----------
    leads_min : sequence of float
        Positive lead times, in minutes.
    lens : Fisheye, Equirectangular, Pinhole or None
    source_size : (int, int)
        Width and height of the source frames.
    """

    def __init__(self, leads_min: Sequence[float], lens: Lens | None, source_size: Size) -> None:
        self._grid = compute_reduced_size(source_size, MAP_PIXELS)
        self._to_source = np.divide(source_size, self._grid)
        self._leads = {lead_min: _LeadState(lead_min) for lead_min in leads_min}
        self._advection = Advection(lens, source_size, self._grid)
        points = self._points = create_cell_centers(self._grid, self._grid)
        self._cells, weights = self._advection.convert_to_cells(points)
        self._in_plan = weights > 0
        self._to_pixels = self._advection.compute_inverse_jacobians(points) * self._to_source[:, None].astype(
            np.float32
        )
        self._solid_angle = (
            np.float32(1) if lens is None else compute_ray_grid(lens, source_size, self._grid).solid_angle
        )
        self._previous_s: float | None = None
        self._confidence: float | None = None

    def predict(self, observation: Observation) -> tuple[list[Forecast], Nowcast] | None:
        """Add the next frame. Return its forecast for each lead time and the maps, or None for the first frame."""
        previous_s = self._previous_s
        self._previous_s = observation.offset_s
        if previous_s is None:
            return None
        step_s = max(observation.offset_s - previous_s, 0.0)
        self._advection.update_velocity(observation.offset_s, observation.motion)
        confidence = observation.motion.confidence if observation.motion else 0.0
        if self._confidence is not None:
            confidence += (self._confidence - confidence) * math.exp(-step_s / 180)
        self._confidence = confidence

        probability, sky = (
            cv2.resize(values, self._grid, interpolation=cv2.INTER_AREA)
            for values in (observation.cloud_probability, observation.sky)
        )
        is_sky = sky >= min(0.5, float(sky.max()))
        area = sky * self._solid_angle
        area /= max(float(area.sum()), 1e-12)
        mean_probability = float(np.vdot(area, probability))
        plan = self._advection.project_to_plan(probability, sky)
        darkness_plan = self._advection.project_to_plan(probability * self._compute_darkness(observation, sky), sky)
        forecasts: list[Forecast] = []
        maps = {}
        for lead_min, state in self._leads.items():
            state.update(observation, probability * is_sky, step_s, confidence)
            spread_plan = self._advection.spread(plan, state.lead_s)
            blurred, advected = (
                np.where(self._in_plan, sample_probability(spread_plan, cells, mean_probability), probability)
                for cells in (self._cells, self._advection.trace_back(self._cells, state.lead_s))
            )
            blended = state.map_blend.combine(observation.offset_s, np.stack([probability, blurred, advected]) * is_sky)
            maps[lead_min] = np.where(is_sky, blended.clip(0, 1), np.float32(np.nan))
            # The change is relative to the blurred map, so that the bias of blurring and of soft probabilities cancels.
            covers = np.clip(observation.cloud_cover + np.array([0, np.vdot(area, advected - blurred)]), 0, 1)
            cover = float(state.cover_blend.combine(observation.offset_s, covers))
            if state.cover_blend.weights[-1] < _MIN_COVER_WEIGHT:
                cover = observation.cloud_cover
            occlusion = self._predict_sun_occlusion(observation, lead_min, spread_plan, darkness_plan, mean_probability)
            forecasts.append({"lead_min": lead_min, "cloud_cover": round(cover, 4), "sun_occlusion": occlusion})
        velocity = np.matvec(self._to_pixels, self._advection.sample_velocity(self._cells))
        velocity[~(is_sky & self._in_plan)] = np.nan
        return forecasts, Nowcast(cloud_probability=maps, velocity=velocity, sun_path=self._trace_sun_path(observation))

    def _compute_darkness(self, observation: Observation, sky: FloatMap) -> FloatMap:
        """Return how much darker each pixel is than the sky at the same distance from the sun, in log brightness."""
        if (position := observation.sun_positions.get(0)) is None:
            return np.zeros_like(sky)
        level = np.log(cv2.resize(observation.brightness, self._grid, interpolation=cv2.INTER_AREA) + np.float32(0.02))
        offsets = self._points - position / self._to_source
        rings = np.hypot(offsets[..., 0], offsets[..., 1]).astype(int)
        profile = np.bincount(rings.ravel(), (level * sky).ravel()) / (np.bincount(rings.ravel(), sky.ravel()) + 1e-6)
        return np.asarray(profile[rings] - level, np.float32)

    def _convert_to_cell(self, position: Point) -> tuple[Array, bool]:
        """Return the plan view coordinates (1, 1, 2) of a source pixel, and whether it is in the plan view."""
        cell, weight = self._advection.convert_to_cells((position / self._to_source).reshape(1, 1, 2))
        return cell, bool(weight.any())

    def _predict_sun_occlusion(
        self,
        observation: Observation,
        lead_min: float,
        spread_plan: Array,
        darkness_plan: Array,
        mean_probability: float,
    ) -> float | None:
        state = self._leads[lead_min]
        occlusion, position = observation.sun_occlusion, observation.sun_positions.get(lead_min)
        if occlusion is None or state.mean_occlusion is None or position is None:
            return None
        cell, in_plan = self._convert_to_cell(position)
        changed_mean = advected = state.mean_occlusion  # near the horizon, the flat layer does not apply
        if in_plan:
            origin = self._advection.trace_back(cell, state.lead_s)
            blurred, advected = sample_probability(spread_plan, np.hstack([cell, origin]), mean_probability)[0].tolist()
            darkness = sample_probability(self._advection.spread(darkness_plan, state.lead_s), origin, 0.0).item()
            changed_mean += advected - blurred + _DARKNESS_GAIN * darkness
            # The aureole of a free sun is labelled as cloud, but is not carried by the wind.
            overlap = math.exp(-float(np.square(origin - cell).sum()) / (2 * _AUREOLE_CELLS**2))
            advected -= overlap * max(0.0, blurred - occlusion)
        candidates = np.clip([occlusion, state.mean_occlusion, changed_mean, advected], 0, 1)
        return round(float(state.sun_blend.combine(observation.offset_s, candidates)), 3)

    def _trace_sun_path(self, observation: Observation) -> Array:
        if (position := observation.sun_positions.get(0)) is None:
            return np.empty((0, 3))
        cell, in_plan = self._convert_to_cell(position)
        leads_min = np.union1d(np.linspace(0, max(self._leads), _PATH_POINT_COUNT), list(self._leads))
        cells = self._advection.trace_back(cell.repeat(len(leads_min), axis=1), 60 * leads_min[None, :, None])
        points, in_view = self._advection.convert_to_points(cells[0])
        return np.column_stack([leads_min, points * self._to_source])[np.logical_and.accumulate(in_view & in_plan)]
