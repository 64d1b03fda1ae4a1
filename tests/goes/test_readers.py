from datetime import UTC, datetime

import numpy as np
import pyproj
import pytest
import rasterio
import xarray

from skygauge.core.errors import InputError, TooLargeError
from skygauge.goes import scenes
from skygauge.goes.grid import is_night
from skygauge.goes.scenes import INVALID, read_cloud_mask, read_temperature
from tests.synthetic.satellite import CORNER, PROJECTION, START, STEP_RAD, make_abi_scene, write_imagery, write_mask

HEIGHT_M = PROJECTION["perspective_point_height"]


@pytest.fixture
def original(tmp_path):
    """A CMIP file with some invalid pixels."""
    kelvin = make_abi_scene((40, 50))[0]
    kelvin[3, 5:9] = np.nan
    return write_imagery(tmp_path, kelvin)


@pytest.mark.parametrize(("product", "band"), [("CMIP", 13), ("CMIP", 14), ("MCMIP", 13), ("Rad", 13)])
def test_read_temperature_applies_fill_value_and_quality_flags(tmp_path, product, band):
    kelvin = make_abi_scene((40, 50))[0]
    kelvin[0, 0] = np.nan
    flags = np.zeros(kelvin.shape)
    flags[1, :6] = (0, 1, 2, 3, 4, -1)
    scene = read_temperature(
        write_imagery(tmp_path, kelvin, product, flags=flags, band=band).rename(tmp_path / "renamed")
    )
    kelvin[1, 2:6] = np.nan
    assert scene.values == pytest.approx(kelvin, abs=0.1, nan_ok=True)
    assert scene.metadata.scene_id == "G19-C-20250601T180117"


@pytest.mark.parametrize(("is_binary_only", "invalid_flags"), [(True, [1, 3]), (False, [1, 2, 3, 4, 5])])
def test_read_cloud_mask_applies_flag_meanings_of_each_format(tmp_path, is_binary_only, invalid_flags):
    is_cloud = np.array([[True] * 7, [False] * 7])
    mask = read_cloud_mask(write_mask(tmp_path, is_cloud, is_binary_only=is_binary_only, flags=np.arange(7))).values
    assert np.array_equal(mask, np.where(np.isin(np.arange(7), invalid_flags), INVALID, is_cloud))


def scale_axes(data, factor, **attributes):
    return data.assign_coords({axis: (axis, data[axis].values * factor, attributes) for axis in "xy"})


def replace_imagery(data, values, **attributes):
    return data.assign(CMI=(("y", "x"), values.values, data.CMI.attrs | attributes))


def convert_to_satpy(data):
    attributes = {"start_time": "2025-06-01 18:01:17", "grid_mapping": "GOES-East", "units": "K"}
    attributes["standard_name"] = "toa_brightness_temperature"
    variables = {
        "IR_120": (("y", "x"), data.CMI.values - 9, attributes | {"wavelength": [11.0, 12.0, 13.0]}),
        "IR_108": (("y", "x"), data.CMI.values, attributes | {"wavelength": "10.8\xa0µm\xa0(9.8-11.8\xa0µm)"}),
        "GOES-East": ((), 0, pyproj.CRS.from_cf(PROJECTION | {"longitude_of_prime_meridian": 0}).to_cf()),
    }
    return scale_axes(xarray.Dataset(variables, {axis: data[axis] for axis in "xy"}), HEIGHT_M, units="m")


VARIANTS = {
    "metres": lambda data: scale_axes(data, HEIGHT_M, units="m"),
    "metres with stale units": lambda data: scale_axes(data, HEIGHT_M, units="rad"),
    "kilometres": lambda data: scale_axes(data, HEIGHT_M / 1000, units="km"),
    "microradians": lambda data: scale_axes(data, 1e6, units="microradian"),
    "celsius": lambda data: replace_imagery(data, data.CMI - 273.15, units="degC", valid_range=np.int16([0, 4095])),
    "fahrenheit": lambda data: replace_imagery(data, data.CMI * 1.8 - 459.67, units="degrees_Fahrenheit"),
    "missing_value": lambda data: replace_imagery(data, data.CMI.fillna(199), missing_value=np.float32(199)),
    "valid_min": lambda data: replace_imagery(data, data.CMI.fillna(160), valid_min=np.float32(170)),
    "undeclared fill value": lambda data: replace_imagery(data, data.CMI.fillna(-999)),
    "transposed": lambda data: data.transpose("x", "y"),
    "flipped": lambda data: data.isel(x=slice(None, None, -1), y=slice(None, None, -1)),
    "time dimension": lambda data: data.expand_dims(time=[START.replace(tzinfo=None)]),
    "satpy": convert_to_satpy,
}


def assert_same_scene(actual, expected):
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-3)
    np.testing.assert_allclose(actual.grid.places(), expected.grid.places(), atol=1e-4)
    assert actual.time == expected.time == START


@pytest.mark.parametrize("name", VARIANTS)
def test_read_temperature_decodes_cf_variant(original, tmp_path, name):
    VARIANTS[name](xarray.load_dataset(original)).to_netcdf(tmp_path / "variant.nc")
    assert_same_scene(read_temperature(tmp_path / "variant.nc"), read_temperature(original))


def write_geotiff(path, crs, bands, **options):
    step_m = STEP_RAD * HEIGHT_M
    transform = rasterio.Affine(
        step_m, 0, CORNER[0] * HEIGHT_M - step_m / 2, 0, -step_m, CORNER[1] * HEIGHT_M + step_m / 2
    )
    count, height, width = bands.shape
    file = rasterio.open(path, "w", "GTiff", width, height, count, crs.to_wkt(), transform, bands.dtype, **options)
    file.write(bands)
    return file


def test_read_temperature_selects_and_unpacks_geotiff_band(original, tmp_path):
    expected = read_temperature(original)
    packed = np.nan_to_num(np.rint((expected.values - 273.15) * 1e4), nan=-9e6).astype(np.int32)
    with write_geotiff(tmp_path / "scene.tif", expected.grid.crs, np.stack([packed // 2, packed]), nodata=-9e6) as file:
        file.scales = (1, 1e-4)
        file.units = ("K", "degC")
        file.update_tags(TIFFTAG_DATETIME="2025:06:01 18:01:17")
        file.update_tags(1, wavelength=6.2)
        file.update_tags(2, wavelength=10.35)
    assert_same_scene(read_temperature(tmp_path / "scene.tif"), expected)


def test_read_temperature_rejects_display_image(original, tmp_path):
    write_geotiff(
        tmp_path / "image.tif", read_temperature(original).grid.crs, np.full((1, 9, 9), 240, np.uint8)
    ).close()
    with pytest.raises(InputError, match=r"8-bit image.*enhance=False"):
        read_temperature(tmp_path / "image.tif")


def test_read_temperature_reads_ascending_swath(original, tmp_path):
    expected = read_temperature(original)
    latitude, longitude, kelvin = (part[::-1, ::-1] for part in (*expected.grid.places(), expected.values))
    dimensions = ("scan", "pixel")
    attributes = {"wavelength": 10.76, "units": "K", "start_time": START.isoformat()}
    coordinates = {"lat": (dimensions, latitude), "lon": (dimensions, longitude % 360)}
    xarray.Dataset({"M15": (dimensions, kelvin, attributes)}, coordinates).to_netcdf(tmp_path / "swath.nc")
    scene = read_temperature(tmp_path / "swath.nc")
    assert_same_scene(scene, expected)
    location = np.array(expected.grid.places())[:, 30, 20]
    assert scene.grid.find_pixels(*location) == (30, 20)
    assert np.isnan(scene.grid.find_pixels(*(location + 2))).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: replace_imagery(data, data.CMI - 273.15), "units 'K'.*expected 150 to 420 K"),
        (lambda data: replace_imagery(data, data.CMI, units="counts"), "units 'counts'"),
        (lambda data: scale_axes(data, 1e6, units="rad"), "units 'rad' and a step of 56"),
        (lambda data: data.drop_vars("goes_imager_projection"), "no geolocation"),
        (lambda data: data.isel(x=[0, 2, 1]), "'x' must be strictly monotonic"),
        (lambda data: data.assign(CMI=data.CMI.expand_dims(level=2)), "'level' has length 2"),
        (lambda data: data.assign(band_id=8), "band 8, expected band 13 or 14"),
    ],
)
def test_read_temperature_names_cause_of_unusable_file(original, tmp_path, change, message):
    change(xarray.load_dataset(original)).to_netcdf(tmp_path / "variant.nc")
    with pytest.raises(InputError, match=message):
        read_temperature(tmp_path / "variant.nc")


def test_read_temperature_rejects_oversized_scene(original, monkeypatch):
    monkeypatch.setattr(scenes, "MAX_SCENE_PIXELS", 40 * 50 - 1)
    with pytest.raises(TooLargeError):
        read_temperature(original)


def navigate_scan_angles(x, y):
    """Return latitude and longitude by the fixed grid's own geometry, without a projection library."""
    equatorial_m, polar_m, distance_m = 6378137.0, 6356752.31414, 42164160.0
    ratio = equatorial_m / polar_m
    ray = np.array([np.cos(x) * np.cos(y), -np.sin(x), np.cos(x) * np.sin(y)])
    quadratic = [
        ray[0] ** 2 + ray[1] ** 2 + (ratio * ray[2]) ** 2,
        -2 * distance_m * ray[0],
        distance_m**2 - equatorial_m**2,
    ]
    sx, sy, sz = np.roots(quadratic).min() * ray
    latitude = np.degrees(np.arctan(ratio**2 * sz / np.hypot(distance_m - sx, sy)))
    return latitude, -75 - np.degrees(np.arctan(sy / (distance_m - sx)))


def test_places_matches_fixed_grid_geometry(original):
    grid = read_temperature(original).grid
    location = np.array(grid.places())[:, 30, 20]
    assert location == pytest.approx(
        navigate_scan_angles(CORNER[0] + 20 * STEP_RAD, CORNER[1] - 30 * STEP_RAD), abs=1e-4
    )
    assert grid.find_pixels(*location) == pytest.approx((30, 20), abs=1e-3)


def test_places_is_nan_in_space(tmp_path):
    grid = read_temperature(write_imagery(tmp_path, make_abi_scene((9, 9))[0], corner=(-0.151, 0.151))).grid
    assert np.isnan(grid.places()).all()


def test_is_night_follows_solstice_terminator():
    latitude, longitude = np.array([[0, 0, 0, 80, -80], [0, 85, 95, 180, 0]])
    expected = [False, False, True, False, True]
    assert is_night(latitude, longitude, datetime(2025, 6, 21, 12, tzinfo=UTC)).tolist() == expected
