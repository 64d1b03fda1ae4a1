"""Cloud tests on the 3.9 micrometre and solar channels.

They follow NOAA's baseline ABI cloud mask, which `physical` cites, and return margins as its tests do. NOAA takes the
clear-sky values from a radiative transfer model and from surface maps. Here they are constants for water and for
dark land, so the tests are not applied over bright land.
"""

from dataclasses import dataclass
from datetime import datetime

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, FloatMap
from skygauge.goes.grid import EARTH_RADIUS_KM, compute_sun_vector
from skygauge.goes.physical import COLD_SURFACE_K, estimate_water_vapor_absorption
from skygauge.goes.terrain import Terrain

# NOAA's thresholds.
DAY_COSINE = np.cos(np.radians(87))
REFLECTANCE_COSINE = np.cos(np.radians(80))
GLINT_COSINE = np.cos(np.radians(40))
EMISSIVITY_EXCESS = {"water": 0.10, "land": 0.46}  # EMISS4, relative to the clear sky
EMISSIVITY_MAX_TEMPERATURE_K = 310.0
STRATUS_DEFICIT = 0.12  # ULST; 0.10 over land
STRATUS_MAX_TEMPERATURE_K = 290.0
REFLECTANCE_OFFSETS = {"water": 0.05, "land": 0.10}  # RGCT: the offset plus 1.2 times the clear reflectance
REFLECTANCE_GAIN = 1.2
SNOW_MAX_TEMPERATURE_K = 277.0

# Clear-sky values.
MIDWAVE_REFLECTANCE = 0.05  # of vegetation and moist soil; water has less
SOLAR_REFLECTANCES = {"water": 0.05, "land": 0.18}
PATH_REFLECTANCE = 0.025  # of the atmosphere with the sun overhead
MIDWAVE_TRANSMITTANCE = 0.7  # down and up
CO2_ABSORPTION_K = 3.0  # the shift between the night microphysics composites of SEVIRI and of AHI in satpy
WARM_GROUND_K = 2.0  # a pixel that is this much warmer than the clear estimate is sunlit ground

_PLANCK_EXPONENT_K = 14387.8 / 3.9  # the second radiation constant over the wavelength
# The radiance of a white surface under the overhead sun, in units of the Planck function's first factor.
_SOLAR_RADIANCE = (6.957e5 / 1.496e8) ** 2 / np.expm1(_PLANCK_EXPONENT_K / 5772)
_KELVIN_PER_REFLECTANCE = 50  # so that 2% of reflectance has the softness of 1 K
_NOT_APPLIED = np.float32(-100)


@dataclass(frozen=True, eq=False)
class Illumination:
    """The cosine of the solar zenith angle, and where water may show sun glint, for each cell."""

    solar_cosine: FloatMap
    has_glint: BoolMap


def compute_illumination(terrain: Terrain, time: datetime, satellite_position_km: Array | None) -> Illumination:
    """Return the illumination of each cell. Without a satellite position, all sunlit water may show glint."""
    sun = compute_sun_vector(time).astype(np.float32)
    solar_cosine = terrain.normals @ sun
    has_glint = ~terrain.is_land & (solar_cosine > 0)
    if satellite_position_km is not None:
        view = satellite_position_km.astype(np.float32) - EARTH_RADIUS_KM * terrain.normals
        reflected = 2 * solar_cosine[..., None] * terrain.normals - sun
        has_glint &= np.vecdot(view, reflected) > GLINT_COSINE * np.linalg.norm(view, axis=-1)
    return Illumination(solar_cosine, has_glint)


def compute_midwave_margin(
    midwave_k: FloatMap,
    window_k: FloatMap,
    clear_k: FloatMap,
    terrain: Terrain,
    illumination: Illumination,
    *,
    has_co2_absorption: bool = False,
) -> FloatMap:
    """Return the margin of the 4 micrometre emissivity test (EMISS4) and the uniform low stratus test (ULST).

    Both use the ratio of the 3.9 micrometre radiance to that of a black body at the window channel's temperature.
    Droplets raise it by day, when they reflect sunlight, and lower it at night. Thin cirrus raises it at all times.
    `clear_k` has one value per cell.
    """
    layout, shape = terrain.layout, window_k.shape
    cosine = illumination.solar_cosine
    if has_co2_absorption:
        midwave_k = midwave_k + np.float32(CO2_ABSORPTION_K)
    exponent = _PLANCK_EXPONENT_K / window_k
    log_ratio = exponent - _PLANCK_EXPONENT_K / midwave_k  # Wien's approximation
    kelvin_per_log_ratio = window_k / exponent

    # NOAA's land threshold allows for an unknown surface reflectance, which matters less as the sun sinks. It therefore
    # falls toward the water threshold, or else fog under a low sun would be missed.
    water_excess, land_excess = EMISSIVITY_EXCESS["water"], EMISSIVITY_EXCESS["land"]
    excess = np.where(cosine > DAY_COSINE, water_excess + (land_excess - water_excess) * cosine, land_excess)
    sunlight = np.maximum(cosine, 0) * (MIDWAVE_REFLECTANCE * MIDWAVE_TRANSMITTANCE * _SOLAR_RADIANCE)
    clear_ratio = 1 - MIDWAVE_REFLECTANCE + layout.upsample(sunlight, shape) * np.exp(exponent)
    margin = (log_ratio - np.log(clear_ratio * layout.upsample(1 + excess, shape))) * kelvin_per_log_ratio
    margin -= estimate_water_vapor_absorption(window_k)
    max_temperature_k = np.minimum(clear_k + WARM_GROUND_K, EMISSIVITY_MAX_TEMPERATURE_K)
    is_applicable = _upsample_mask(~(terrain.is_bright | illumination.has_glint), terrain, shape)
    margin[~is_applicable | (window_k > layout.upsample(max_temperature_k, shape))] = _NOT_APPLIED

    is_stratus_applicable = (cosine < DAY_COSINE) & ~terrain.is_bright & (clear_k >= COLD_SURFACE_K)
    if is_stratus_applicable.any():
        stratus = (np.float32(np.log(1 - STRATUS_DEFICIT)) - log_ratio) * kelvin_per_log_ratio
        is_applicable = _upsample_mask(is_stratus_applicable, terrain, shape) & (window_k <= STRATUS_MAX_TEMPERATURE_K)
        np.maximum(margin, stratus, out=margin, where=is_applicable)
    return margin


def compute_reflectance_margin(
    reflectance: FloatMap,
    window_k: FloatMap,
    terrain: Terrain,
    illumination: Illumination,
    *,
    is_near_infrared: bool = False,
    is_sun_normalized: bool = False,
) -> FloatMap:
    """Return the margin of the reflectance gross contrast test (RGCT), where the pixel is too warm for snow.

    `reflectance` is a fraction at 0.64 micrometres, or at 0.86 with `is_near_infrared`. Vegetation is bright at
    0.86 micrometres, so that channel is used over water only.
    """
    layout, shape = terrain.layout, window_k.shape
    cosine = np.maximum(illumination.solar_cosine, REFLECTANCE_COSINE)
    water, land = (
        REFLECTANCE_OFFSETS[key] + REFLECTANCE_GAIN * (SOLAR_REFLECTANCES[key] + PATH_REFLECTANCE / cosine)
        for key in ("water", "land")
    )
    if not is_sun_normalized:
        reflectance = reflectance / layout.upsample(cosine, shape)
    margin = (reflectance - layout.upsample(np.where(terrain.is_water, water, land), shape)) * _KELVIN_PER_REFLECTANCE
    is_applicable = (illumination.solar_cosine > REFLECTANCE_COSINE) & ~illumination.has_glint
    is_applicable &= terrain.is_water if is_near_infrared else ~terrain.is_bright
    margin[~_upsample_mask(is_applicable, terrain, shape) | (window_k <= SNOW_MAX_TEMPERATURE_K)] = _NOT_APPLIED
    return margin


def _upsample_mask(cells: BoolMap, terrain: Terrain, shape: tuple[int, ...]) -> BoolMap:
    side = terrain.layout.cell_px
    pixels = cv2.resize(cells.view(np.uint8), None, fx=side, fy=side, interpolation=cv2.INTER_NEAREST)
    return pixels[: shape[0], : shape[1]].view(bool)
