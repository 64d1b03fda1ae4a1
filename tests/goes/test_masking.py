import weakref
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
import xarray

from skygauge.core.errors import InputError, UsageError
from skygauge.goes.api import mask_satellite_scene
from skygauge.goes.grid import ProjectedGrid
from skygauge.goes.masking import mask_scan
from skygauge.goes.physical import cloud_probability
from skygauge.goes.scenes import open_scan_series
from skygauge.goes.terrain import load_terrain
from skygauge.goes.windows import compute_window_statistics, count_window_pixels
from tests.synthetic.satellite import make_abi_scene, write_imagery

GERMANY, SAHARA, PACIFIC = (52.5, 12.0), (24.0, 2.0), (-20.0, -100.0)


def make_channel(values, center, time, wavelength=10.8, step_deg=0.02, **attributes):
    """Return a square DataArray on a latitude and longitude grid. A scalar gives 48 x 48 equal values."""
    values = np.full((48, 48), values, np.float32) if np.ndim(values) == 0 else values
    offsets = (np.arange(len(values)) - (len(values) - 1) / 2) * step_deg
    coordinates = {"lat": center[0] - offsets, "lon": center[1] + offsets, "time": datetime.fromisoformat(time)}
    return xarray.DataArray(
        values, coordinates, ("lat", "lon"), attrs={"wavelength": wavelength, "units": "K"} | attributes
    )


@pytest.mark.parametrize(("size", "stride"), [(96, 64), (64, 64), (33, 8)])
def test_window_statistics_matches_numpy(size, stride):
    kelvin, is_cloud = make_abi_scene((130, 200))
    kelvin[:, :70][np.random.default_rng(size).random((130, 70)) < 0.03] = np.nan
    windows, cloud_windows = (
        np.lib.stride_tricks.sliding_window_view(part, (size, size))[::stride, ::stride]
        for part in (kelvin.astype(float), is_cloud)
    )
    expected = [function(windows, axis=(2, 3)) for function in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]
    expected += [*np.nanpercentile(windows, (25, 50, 75), axis=(2, 3)), np.isfinite(windows).mean(axis=(2, 3))]
    assert compute_window_statistics(kelvin, size, stride) == pytest.approx(np.dstack(expected), abs=2e-3)
    assert np.array_equal(count_window_pixels(is_cloud, size, stride), cloud_windows.sum(axis=(2, 3)))


@pytest.mark.parametrize(
    ("surface_k", "latitude", "day"), [(296, 35, 200), (265, 45, 15), (265, -45, 200), (293, 0, 100)]
)
def test_cloud_probability_finds_clouds_in_each_season(surface_k, latitude, day):
    kelvin, is_cloud = make_abi_scene((400, 400), surface_k=surface_k)
    assert np.mean((cloud_probability(kelvin, latitude, day) > 0.5) == is_cloud) > 0.93


@pytest.mark.parametrize(
    ("kelvin", "day", "is_cloud"), [(265, 200, True), (235, 15, True), (295, 200, False), (265, 15, False)]
)
def test_cloud_probability_judges_uniform_scene_by_season(kelvin, day, is_cloud):
    assert ((cloud_probability(np.full((100, 100), kelvin), 40, day) > 0.5) == is_cloud).all()


def test_cloud_probability_keeps_cool_side_of_step_clear():
    kelvin = np.tile(np.where(np.arange(300) < 150, 320, 294), (200, 1))
    assert np.mean(cloud_probability(kelvin, 30, 200) > 0.5) < 0.02


@pytest.mark.parametrize("missing_rows", [np.s_[40:46], np.s_[::2]])
def test_cloud_probability_is_unchanged_beside_missing_rows(missing_rows):
    kelvin = np.tile(np.repeat([294.0, 290.0, 284.0], 40), (96, 1))  # the middle is 2 K short of the threshold
    expected = cloud_probability(kelvin, 35, 200)
    kelvin[missing_rows] = expected[missing_rows] = np.nan
    np.testing.assert_allclose(cloud_probability(kelvin, 35, 200), expected, atol=0.01)


def test_cloud_probability_finds_small_cumulus_over_hot_ground():
    kelvin = np.full((64, 64), 306.0)
    kelvin[30, 30] = 298  # warmer than the climatological bound
    assert np.argwhere(cloud_probability(kelvin, 45, 200) > 0.5).tolist() == [[30, 30]]


@pytest.mark.parametrize(
    ("location", "elevation_km", "is_water", "is_bright"),
    [
        ((39.74, -104.99), 1.6, False, True),
        ((47.6, -87.5), 0.18, True, False),
        (PACIFIC, 0, True, False),
        ((-3, -62), 0.05, False, False),
    ],
    ids=["Denver", "Lake Superior", "Pacific", "Amazon"],
)
def test_load_terrain_matches_known_locations(location, elevation_km, is_water, is_bright):
    offsets = np.linspace(-0.01, 0.01, 2)
    grid = ProjectedGrid(location[1] + offsets, location[0] - offsets, pyproj.CRS(4326))
    terrain = load_terrain(grid, grid.window)
    assert terrain.elevation_km[0, 0] == pytest.approx(elevation_km, abs=0.07)
    assert (terrain.is_water[0, 0], terrain.is_bright[0, 0]) == (is_water, is_bright)


def test_mask_satellite_scene_tells_cold_plateau_from_cloud():
    assert mask_satellite_scene(make_channel(272, (-19.0, -67.0), "2020-02-01T06:00")).max() == 0  # the Altiplano
    assert mask_satellite_scene(make_channel(272, (-19.0, -61.0), "2020-02-01T06:00")).min() == 1  # the lowland
    assert mask_satellite_scene(make_channel(255, (-19.0, -67.0), "2020-02-01T06:00")).mean() > 0.9


def test_mask_satellite_scene_keeps_lowland_clear_beside_warm_mountains():
    po_valley = make_channel(np.full((120, 120), 270, np.float32), (45.7, 9.2), "2025-01-15T03:00")
    assert mask_satellite_scene(po_valley).max() == 0


def test_mask_satellite_scene_keeps_cold_coast_clear_beside_warm_sea():
    data = make_channel(np.zeros((150, 150), np.float32), (44.2, -1.3), "2025-01-15T03:00")  # a straight coast
    data[:] = np.where(data.lon < -1.3, 283, 274)
    assert mask_satellite_scene(data.sel(lat=slice(45.3, 44.3))).mean() < 0.01


@pytest.mark.parametrize(
    ("center", "time", "window_k", "midwave_k", "wavelength", "is_cloud"),
    [
        (GERMANY, "2025-11-12T01:00", 277, 276.5, 3.9, False),
        (GERMANY, "2025-11-12T01:00", 277, 273, 3.9, True),
        (GERMANY, "2025-11-12T01:00", 277, 273, (3.48, 3.92, 4.36), False),
        (GERMANY, "2025-11-12T01:00", 277, 270, (3.48, 3.92, 4.36), True),
        (GERMANY, "2025-11-12T01:00", 277, 287, 3.9, True),
        (GERMANY, "2025-11-12T08:30", 277, 277, (3.48, 3.92, 4.36), False),
        (GERMANY, "2025-11-12T08:30", 277, 280, (3.48, 3.92, 4.36), True),
        (GERMANY, "2025-06-21T11:00", 288, 296, 3.9, False),
        (GERMANY, "2025-06-21T11:00", 288, 308, 3.9, True),
        (SAHARA, "2025-01-15T01:00", 283, 277, 3.9, False),
        (SAHARA, "2025-01-15T09:00", 288, 308, 3.9, False),
    ],
    ids=[
        "clear night",
        "fog at night",
        "clear night with CO2",
        "fog at night with CO2",
        "cirrus at night",
        "clear low sun",
        "fog at low sun",
        "clear noon",
        "stratus at noon",
        "desert at night",
        "desert by day",
    ],
)
def test_mask_satellite_scene_uses_midwave_channel(center, time, window_k, midwave_k, wavelength, is_cloud):
    window = make_channel(window_k, center, time)
    assert mask_satellite_scene(window).max() == 0
    assert mask_satellite_scene(window, make_channel(midwave_k, center, time, wavelength)).mean() == is_cloud


@pytest.mark.parametrize(
    ("time", "window_k", "percent", "wavelength", "is_cloud"),
    [
        ("2025-06-21T11:00", 288, 10, 0.64, False),
        ("2025-06-21T11:00", 288, 50, 0.64, True),
        ("2025-06-21T05:00", 288, 20, 0.64, True),
        ("2025-06-21T11:00", 288, 50, 0.86, False),
        ("2025-02-21T11:00", 268, 35, 0.64, False),
    ],
    ids=["fields", "stratus", "stratus at low sun", "forest in near infrared", "snow"],
)
def test_mask_satellite_scene_uses_solar_channel(time, window_k, percent, wavelength, is_cloud):
    solar = make_channel(np.full((96, 96), percent, np.float32), GERMANY, time, wavelength, step_deg=0.01, units="%")
    assert mask_satellite_scene(make_channel(window_k, GERMANY, time), solar).mean() == is_cloud


def test_mask_satellite_scene_rejects_channel_of_another_extent():
    time = "2025-11-12T01:00"
    with pytest.raises(InputError, match=r"midwave.*expected the extent"):
        mask_satellite_scene(make_channel(277, GERMANY, time), make_channel(273, (52.6, 12.0), time, 3.9))


def test_load_terrain_does_not_keep_grid_alive():
    grid = ProjectedGrid(np.array([0, 0.02]), np.array([0.02, 0]), pyproj.CRS(4326))
    terrain = weakref.ref(load_terrain(grid, grid.window))
    assert load_terrain(grid, grid.window) is terrain()
    del grid
    assert terrain() is None


def test_mask_satellite_scene_uses_nearest_step_of_surface_temperature():
    coordinates = {
        "valid_time": np.array(["2025-01-15T00", "2025-01-15T12"], "datetime64[s]"),
        "latitude": np.arange(60, 30, -1.0),
        "longitude": np.arange(360.0),
    }
    celsius = np.broadcast_to(np.array([-35.0, 2.0])[:, None, None], (2, 30, 360))
    field = xarray.DataArray(celsius, coordinates, name="t2m", attrs={"units": "degC"})
    cold_ground = make_channel(238, (42, -93), "2025-01-15T01:00")
    stratus = make_channel(263, (42, -93), "2025-01-15T11:00")
    assert [mask_satellite_scene(data).mean() for data in (cold_ground, stratus)] == [1, 0]
    assert [mask_satellite_scene(data, surface_temperature=field).mean() for data in (cold_ground, stratus)] == [0, 1]
    with pytest.raises(InputError, match="expected one within 6 h"):
        mask_satellite_scene(make_channel(263, (42, -93), "2025-01-16T11:00"), surface_temperature=field)
    with pytest.raises(InputError, match="does not overlap"):
        mask_satellite_scene(make_channel(290, PACIFIC, "2025-01-15T11:00"), surface_temperature=field)


def test_mask_satellite_scene_keeps_dimensions_and_coordinates(tmp_path):
    kelvin, is_cloud = make_abi_scene((64, 80))
    kelvin[0] = np.nan
    with xarray.open_dataset(write_imagery(tmp_path, kelvin, "Rad")) as dataset:
        data = dataset.Rad.isel(y=slice(None, None, -1)).transpose()
        mask = mask_satellite_scene(data)
        probability = mask_satellite_scene(data, variable="cloud_probability")
        with pytest.raises(UsageError, match="variable must be one of"):
            mask_satellite_scene(data, variable="cloud_class")
    xarray.align(mask, data, join="exact")
    assert mask.dims == ("x", "y")
    assert mask.isel(y=-1).isnull().all()
    assert np.mean(mask.values.T[::-1][1:] == is_cloud[1:]) > 0.93
    assert np.array_equal(probability >= 0.5, mask == 1)


def test_mask_satellite_scene_takes_geolocation_from_satpy_area():
    data = make_channel(make_abi_scene((64, 64), surface_k=290)[0], GERMANY, "2025-06-21T11:00")
    area = SimpleNamespace(get_lonlats=lambda: np.meshgrid(data.lon, data.lat))
    attributes = data.attrs | {"area": area, "start_time": datetime(2025, 6, 21, 11)}
    mask = mask_satellite_scene(xarray.DataArray(data.values, dims=("y", "x"), attrs=attributes))
    assert mask.attrs["area"] is area
    assert np.mean(mask.values == mask_satellite_scene(data).values) > 0.99


def test_mask_scan_gives_same_pixels_for_any_window(tmp_path):
    kelvin = make_abi_scene((96, 1500), cover=0.85)[0]
    kelvin += np.linspace(-12, 0, 1500, dtype=np.float32)
    with open_scan_series([write_imagery(tmp_path, kelvin, corner=(-0.07, 0.1))]) as (scan,):
        whole = mask_scan(scan)
        for left in np.random.default_rng(0).integers(0, 1480, 8).tolist():
            window = (slice(30, 55), slice(left, left + 20))
            np.testing.assert_allclose(mask_scan(scan, window).probability, whole.probability[window], atol=2e-3)
