"""Cloud tests on the infrared window channel, which need no training.

Each test returns a margin in kelvin that is positive for cloud. "NOAA" marks the thresholds of the baseline ABI cloud
mask: Heidinger and Straka (2013), Algorithm Theoretical Basis Document version 3.0, with the values of its
implementation, `baseline_cloud_mask_thresholds.inc` in CLAVR-x.
"""

import cv2
import numpy as np

from skygauge.core.arrays import Array, BoolMap, FloatMap
from skygauge.goes.terrain import CellLayout, Terrain, create_flat_terrain

SEARCH_RADIUS_KM = 160.0  # for a clear pixel; about the scale of an air mass's surface pattern
COLDNESS_THRESHOLD_K = 6.0  # ISCCP's infrared threshold over land (Rossow and Garder, 1993)
VARIABILITY_RANGE_K = (
    0.4,
    1.6,
)  # the standard deviation over 3x3 pixels of 2 km: of most clear land, and of cloud edges
VARIABILITY_WEIGHT_K = 4.0
LAPSE_RATE_K_PER_KM = 5.0
# NOAA raises its spatial thresholds by 21 K/km times the standard deviation of the elevation over 6 km. For fractal
# relief, that deviation is half of the one over 3x3 cells.
ROUGHNESS_K_PER_KM = 10.5
CONTRAST_THRESHOLDS_K = {"land": 4.1, "water": 3.2}  # NOAA's relative thermal contrast test (RTCT)
CONTRAST_MAX_TEMPERATURE_K = 300.0  # NOAA: hot ground has such contrasts itself
COLD_SURFACE_K = 265.0  # NOAA: so have snow and cold-air pools
LAND_WATER_CONTRAST_K = 10.0  # how much colder than the other surface type an overcast lake or coast is assumed to be
FIELD_TOLERANCE_K = 3.0  # between a supplied temperature and the clear brightness temperature
SOFTNESS_K = 1.5
_NEIGHBORHOOD_KM = 4.0
_REFERENCE_K = np.float32(280)  # subtracted before squaring, for float32 precision


def compute_climatological_bounds(latitude_deg: Array, day_of_year: int | None) -> tuple[Array, Array]:
    """Return the lowest and the highest clear-sky brightness temperature at sea level, in kelvin.

    The bounds are this project's own zonal approximation. The lower one keeps a cloud deck from being taken for the
    surface. The upper one keeps hot ground from making its surroundings look like cloud. If `day_of_year` is None,
    they span all seasons.
    """
    sine = np.sin(np.radians(latitude_deg))
    polar_weight = sine**2
    low_season: Array | float = -1.0  # midwinter
    high_season: Array | float = 1.0  # midsummer
    if day_of_year is not None:
        low_season = high_season = np.float32(np.cos(2 * np.pi * (day_of_year - 200) / 365.25)) * np.sign(sine)
    annual_mean = 298 - 38 * polar_weight  # of the air, less 2 to 3 K of water vapour absorption
    tropical_absorption = 7 * (1 - polar_weight) ** 6
    low = annual_mean - 4 - tropical_absorption + (np.minimum(40 * low_season, 13) - 22) * polar_weight
    high = annual_mean + 3 + (10 + 14 * high_season) * polar_weight
    return low, high


def estimate_water_vapor_absorption(temperature_k: Array) -> Array:
    """Return how much water vapour lowers the window channel over a surface this warm: up to 3 K, from 295 K."""
    return np.asarray(np.clip(0.2 * (temperature_k - 280), 0, 3))


def _get_search_radius(layout: CellLayout) -> int:
    return max(1, round(SEARCH_RADIUS_KM / (layout.block_px * layout.pixel_km)))


def compute_halo_px(layout: CellLayout) -> int:
    """Return the distance in pixels beyond which no pixel affects a pixel's result."""
    closing_radius = 2 * _get_search_radius(layout) + 1
    return (2 * closing_radius + 3) * layout.block_px


def estimate_clear_temperature(
    kelvin: FloatMap, terrain: Terrain, day_of_year: int | None, surface_temperature_k: FloatMap | None = None
) -> FloatMap:
    """Return the clear-sky brightness temperature of each cell, from the warmest pixels of its surface type nearby.

    The estimate is made at sea level, and is bounded by the climatology or by `surface_temperature_k`, which has
    one value per cell and is NaN where it is unknown.
    """
    layout = terrain.layout
    lapse_k = np.float32(LAPSE_RATE_K_PER_KM) * terrain.elevation_km
    observed = _compute_cell_maxima(kelvin, layout)
    warmest = np.where(observed > 0, observed + lapse_k, 0)
    low, high = compute_climatological_bounds(_average_blocks(terrain.latitude, layout), day_of_year)
    if surface_temperature_k is not None:
        absorption = estimate_water_vapor_absorption(surface_temperature_k)
        expected = _average_blocks(surface_temperature_k - absorption + lapse_k, layout)
        low = np.where(np.isnan(expected), low, expected - FIELD_TOLERANCE_K)
        high = np.where(np.isnan(expected), high, expected + FIELD_TOLERANCE_K)
    radius = _get_search_radius(layout)
    overall = np.clip(_fill_cold_regions(_pool_maxima(warmest, layout.block_cells), radius), low, high)

    def interpolate_blocks(blocks: FloatMap) -> FloatMap:
        return cv2.resize(cv2.blur(blocks.astype(np.float32), (3, 3)), warmest.shape[::-1])

    def estimate_for_type(is_type: BoolMap) -> FloatMap:
        own = _fill_cold_regions(_pool_maxima(np.where(is_type, warmest, 0), layout.block_cells), radius)
        blocks = np.where(own > 0, np.clip(own, np.maximum(low, overall - LAND_WATER_CONTRAST_K), high), overall)
        return interpolate_blocks(blocks)

    land, water = estimate_for_type(terrain.is_land), estimate_for_type(terrain.is_water)
    sea_level = np.where(terrain.is_land, land, np.where(terrain.is_water, water, np.minimum(land, water)))
    # A sunlit plateau, or a ridge above an inversion, is as warm as the lowland. Its reduction to sea level must not
    # make the lowland look like cloud, so the estimate does not exceed the warmest observation nearby.
    ceiling = np.maximum(_fill_cold_regions(_pool_maxima(observed, layout.block_cells), radius), low)
    return np.asarray(np.minimum(sea_level - lapse_k, interpolate_blocks(ceiling)))


def _compute_cell_maxima(kelvin: FloatMap, layout: CellLayout) -> FloatMap:
    """Return the highest temperature of each cell, or 0 where no pixel is valid."""
    rows, columns = layout.count_cells(kelvin.shape)
    cell_px = layout.cell_px
    padding = (0, rows * cell_px - len(kelvin), 0, columns * cell_px - kelvin.shape[1])
    padded = np.asarray(cv2.patchNaNs(cv2.copyMakeBorder(kelvin, *padding, cv2.BORDER_REPLICATE), 0))
    # The erosion removes hot spots under 4 km, which are fires, roofs and noise.
    side = max(2, round(_NEIGHBORHOOD_KM / layout.pixel_km))
    maxima = _pool_maxima(cv2.erode(padded, np.ones((side, side), np.uint8)), cell_px)
    if not maxima.all():
        # Interleaved missing lines erode a cell entirely. Its coldest valid pixel is then a safe substitute.
        valid_fraction = cv2.resize(
            (padded > 0).view(np.uint8) * np.uint8(255), (columns, rows), interpolation=cv2.INTER_AREA
        )
        cell_rows, cell_columns = np.nonzero((maxima == 0) & (valid_fraction >= 127))
        cells = padded.reshape(rows, cell_px, columns, cell_px)[cell_rows, :, cell_columns]
        maxima[cell_rows, cell_columns] = cells.min(axis=(1, 2), where=cells > 0, initial=np.inf)
    return maxima


def _pool_maxima(values: FloatMap, side: int) -> FloatMap:
    by_rows = values.reshape(-1, side, values.shape[1]).max(axis=1)
    return np.ascontiguousarray(np.ascontiguousarray(by_rows.T).reshape(-1, side, len(by_rows)).max(axis=1).T)


def _average_blocks(cells: FloatMap, layout: CellLayout) -> FloatMap:
    size = tuple(length // layout.block_cells for length in cells.shape[::-1])
    return cv2.resize(cells.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


def _fill_cold_regions(blocks: FloatMap, radius: int) -> FloatMap:
    """Return the mean of a dilation and of a wider closing, which preserves a real step in surface temperature.

    Blocks without data are 0. Where only one of the two has data, it is used alone.
    """
    disc, wide_disc = (
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * size + 1, 2 * size + 1)) for size in (radius, 2 * radius + 1)
    )
    dilated = cv2.dilate(blocks, disc)
    closed = cv2.morphologyEx(blocks, cv2.MORPH_CLOSE, wide_disc)
    has_both = np.minimum(dilated, closed) > 0
    return np.where(has_both, (dilated + closed) / 2, np.maximum(dilated, closed))


def _get_neighborhood(layout: CellLayout) -> tuple[int, int]:
    """Return the kernel size of the spatial tests: 3x3 pixels, or about 4 km for finer pixels."""
    side = max(3, round(_NEIGHBORHOOD_KM / layout.pixel_km) | 1)
    return side, side


def _compute_variability(kelvin: FloatMap, size: tuple[int, int]) -> FloatMap:
    """Return the standard deviation of the valid pixels in each neighbourhood."""
    anomaly = kelvin - _REFERENCE_K
    is_valid = ~np.isnan(anomaly)
    cv2.patchNaNs(anomaly, 0)
    mean_square: Array = cv2.sqrBoxFilter(anomaly, -1, size)
    mean: Array = cv2.blur(anomaly, size, anomaly)
    if not is_valid.all():
        valid_fraction = np.maximum(cv2.blur(is_valid.astype(np.float32), size), 1e-6)
        mean_square /= valid_fraction
        mean /= valid_fraction
    mean_square -= np.square(mean, out=mean)
    return np.asarray(np.sqrt(np.maximum(mean_square, 0, out=mean_square), out=mean_square))


def compute_thermal_margin(kelvin: FloatMap, clear_k: FloatMap, terrain: Terrain) -> FloatMap:
    """Return the larger margin of two tests at each pixel, or NaN where `kelvin` is.

    A pixel is cloud if it is colder than `clear_k`, the clear temperature of its cell, by a threshold that falls
    with the local variability; or if it is much colder than its warmest neighbour.
    """
    layout, shape = terrain.layout, kelvin.shape
    size = _get_neighborhood(layout)
    relief_k = np.float32(ROUGHNESS_K_PER_KM) * terrain.roughness_km
    is_shore = ~(terrain.is_land | terrain.is_water)

    low_k, high_k = VARIABILITY_RANGE_K
    margin = _compute_variability(kelvin, size)
    margin -= layout.upsample(relief_k + np.float32(low_k), shape)
    np.clip(margin, 0, high_k - low_k, out=margin)
    margin *= np.float32(VARIABILITY_WEIGHT_K / (high_k - low_k))
    margin += layout.upsample(clear_k - relief_k - np.float32(COLDNESS_THRESHOLD_K), shape)

    threshold = relief_k + np.where(terrain.is_water, CONTRAST_THRESHOLDS_K["water"], CONTRAST_THRESHOLDS_K["land"])
    threshold[is_shore | (clear_k < COLD_SURFACE_K)] = 1000
    contrast = np.asarray(cv2.patchNaNs(kelvin.copy(), 0))
    if size[0] > 3:  # the thresholds are for pixels of 2 km, so smaller hot spots are removed
        contrast = cv2.erode(contrast, np.ones((size[0] // 2,) * 2, np.uint8))
    contrast = cv2.dilate(contrast, np.ones(size, np.uint8))
    contrast -= layout.upsample(threshold, shape)
    np.minimum(contrast, np.float32(CONTRAST_MAX_TEMPERATURE_K), out=contrast)

    # So far both arrays hold the temperature below which a pixel is cloud.
    np.maximum(margin, contrast, out=margin)
    margin -= kelvin
    return margin


def convert_margin_to_probability(margin_k: FloatMap) -> FloatMap:
    """Apply a logistic function in place, so that a margin of 0 becomes 0.5."""
    margin_k *= np.float32(-1 / SOFTNESS_K)
    np.exp(np.clip(margin_k, -30, 30, out=margin_k), out=margin_k)
    margin_k += 1
    np.reciprocal(margin_k, out=margin_k)
    return margin_k


def cloud_probability(
    kelvin: FloatMap,
    latitude_deg: Array | float,
    day_of_year: int,
    *,
    pixel_km: float = 2.0,
    surface_temperature_k: Array | float | None = None,
) -> FloatMap:
    """Apply the infrared window tests to a plain array, assuming land at sea level.

    For geolocated data, `skygauge.mask_satellite_scene` also uses the terrain and further channels.

    Parameters
    ----------
    kelvin : ndarray, shape (rows, columns)
        Brightness temperature near 10.5 micrometres from any sensor, in kelvin, with NaN for invalid pixels.
    latitude_deg : float or ndarray
        One latitude, or a map of any size that spans the scene.
    day_of_year : int
        1 to 366.
    pixel_km : float, default 2.0
        The pixel size.
    surface_temperature_k : float or ndarray, optional
        The surface or air temperature, as one value or a map that spans the scene. It replaces the climatology.

    Returns
    -------
    ndarray of float32, shape (rows, columns)
        An uncalibrated score in [0, 1] that exceeds 0.5 for cloud. It is NaN where `kelvin` is.
    """
    kelvin = np.ascontiguousarray(kelvin, np.float32)
    terrain = create_flat_terrain(latitude_deg, kelvin.shape, pixel_km)
    field = None
    if surface_temperature_k is not None:
        field = cv2.resize(np.atleast_2d(np.asarray(surface_temperature_k, np.float32)), terrain.latitude.shape[::-1])
    clear_k = estimate_clear_temperature(kelvin, terrain, day_of_year, field)
    return convert_margin_to_probability(compute_thermal_margin(kelvin, clear_k, terrain))
