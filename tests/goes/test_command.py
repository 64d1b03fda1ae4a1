import csv
import shutil
from datetime import timedelta
from pathlib import Path

import av
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.warp
import xarray
from PIL import Image

from skygauge.goes.georeference import Georeference
from skygauge.goes.scenes import read_temperature
from tests.synthetic.satellite import START, make_abi_scene, write_imagery, write_mask

MASK = ("goes", "mask")


def compute_coordinates(dataset):
    """Return the longitude and latitude of a mask file's pixels by pyproj alone."""
    projection = dataset[dataset.cloud_mask.attrs["grid_mapping"]].attrs
    meters = np.meshgrid(*(dataset[axis].values * projection["perspective_point_height"] for axis in "xy"))
    return pyproj.Proj(pyproj.CRS.from_cf(projection))(*meters, inverse=True)


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def scene_path(tmp_path_factory):
    kelvin = make_abi_scene()[0]
    kelvin[:5] = np.nan
    return write_imagery(tmp_path_factory.mktemp("scene"), kelvin)


def test_mask_writes_netcdf_that_aligns_with_scene(cli, scene_path):
    [record] = cli(*MASK, scene_path, "--out", "mask.nc", "--at", "32,-82", "--radius", 60, "--json").lines
    mask = xarray.load_dataset("mask.nc")
    assert xarray.load_dataset(scene_path).CMI.where(mask.cloud_mask == 0).shape == (256, 320)
    assert mask.cloud_mask[:5].isnull().all()
    assert mask.cloud_probability[:5].isnull().all()
    assert np.abs(mask.cloud_probability - mask.cloud_mask).max() <= 0.501
    assert np.mean(mask.cloud_mask.values[5:] == make_abi_scene()[1][5:]) > 0.93
    assert record["cloud_fraction"] == pytest.approx(float(mask.cloud_mask.mean()), abs=1e-4)
    longitude, latitude = compute_coordinates(mask)
    distances_m = pyproj.Geod(ellps="WGS84").inv(longitude, latitude, *np.broadcast_arrays(-82.0, 32.0, latitude)[:2])[
        2
    ]
    assert record["cloud_cover_at"] == pytest.approx(mask.cloud_mask.values[distances_m < 60_000].mean(), abs=0.01)


def test_mask_crops_after_masking_and_writes_cloud_optimized_geotiff(cli, scene_path):
    cli(*MASK, scene_path, "--out", "whole.nc")
    for name in ("crop.nc", "crop.TIF", "crop.TIF"):  # the second run replaces the first one's file
        [record] = cli(*MASK, scene_path, "--out", name, "--bbox", "-83,30,-81.5,32", "--json").lines
    whole, crop = xarray.load_dataset("whole.nc"), xarray.load_dataset("crop.nc")
    longitude, latitude = compute_coordinates(whole)
    rows, columns = np.nonzero((abs(longitude + 82.25) <= 0.75) & (abs(latitude - 31) <= 1))
    xarray.testing.assert_equal(
        crop, whole.isel(y=slice(rows.min(), rows.max() + 1), x=slice(columns.min(), columns.max() + 1))
    )
    assert record["cloud_fraction"] == pytest.approx(float(crop.cloud_mask.mean()), abs=1e-4)
    with rasterio.open("crop.TIF") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert np.array_equal(file.read(1), crop.cloud_mask)
        np.testing.assert_allclose(file.read(2) * file.scales[1], crop.cloud_probability, atol=1e-6)
        corner = np.ravel(rasterio.warp.transform(file.crs, "EPSG:4326", *file.xy([0], [0])))
    assert corner == pytest.approx([part[0, 0] for part in compute_coordinates(crop)], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--out", "m.csv"), 2, "use --csv"),
        (("--png", "m.jpg"), 2, "ending in .png"),
        (("--mp4", "m.gif"), 2, "ending in .mp4"),
        (("--bbox", "30,-83,32"), 2, "--bbox must be four numbers"),
        (("--bbox", "-83,32,-81,30"), 2, "SOUTH < NORTH"),
        (("--bbox", "10,50,11,51", "--out", "m.nc"), 1, "contains no pixel"),
        (("--at", "-95,32"), 2, "latitude must be in"),
        (("--surface-temperature", "missing.nc"), 2, "surface_temperature cannot be used"),
    ],
)
def test_mask_rejects_invalid_option_and_writes_nothing(cli, scene_path, options, status, message):
    assert message in cli(*MASK, scene_path, *options, status=status).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("option", "name", "status"),
    [("--out", "a.nc", 1), ("--out", "a.tif", 1), ("--png", "a.png", 1), ("--csv", "a.csv", 2), ("--mp4", "a.mp4", 2)],
)
def test_mask_keeps_existing_file_that_is_not_an_output(cli, scene_path, option, name, status):
    shutil.copy(scene_path, name)
    assert "not an earlier output" in cli(*MASK, scene_path, option, name, status=status).err
    assert Path(name).read_bytes() == scene_path.read_bytes()


def test_mask_reports_bad_files_and_continues(cli, tmp_path):
    kelvin = make_abi_scene((64, 64))[0]
    good = write_imagery(tmp_path, kelvin)
    other_band = write_imagery(tmp_path, kelvin, band=8, start=START + timedelta(hours=1))
    Path("truncated.nc").write_bytes(good.read_bytes()[:5000])
    records = cli(*MASK, other_band, "truncated.nc", good, "--out", "masks", "--at", "0,0", "--json", status=1).lines
    assert "band 8" in records[0]["message"]
    assert "truncated or corrupt" in records[1]["message"]
    assert (records[2]["status"], records[2]["cloud_cover_at"]) == ("ok", None)
    assert "outside the scene" in records[2]["message"]
    assert len(list(Path("masks").iterdir())) == 1


def test_mask_joins_bands_of_one_scan_from_files_and_from_mcmip(cli, tmp_path):
    shape, start = (32, 64), START.replace(hour=14)  # over Georgia in the morning
    window_k = np.full(shape, 290.0)
    midwave_k = np.where(np.arange(64) < 16, 312, 295) * np.ones(shape)
    reflectance = np.where(np.arange(64) >= 32, 0.5, 0.08) * np.ones(shape)
    directory = tmp_path / "scans"
    for band, values in ((13, window_k), (14, window_k), (7, midwave_k), (8, window_k - 40)):
        write_imagery(directory, values, band=band, start=start)
    next(directory.glob("*C07*")).rename(directory / "renamed.nc")
    write_imagery(directory, np.kron(reflectance, np.ones((4, 4))), "Rad", band=2, oversampling=4, start=start)
    write_mask(directory, window_k > 0, start=start)
    write_imagery(directory, window_k, "MCMIP", other_bands={7: midwave_k, 2: reflectance}, start=start, satellite=16)
    for _ in range(2):  # the second run skips the first one's outputs
        records = cli(*MASK, directory, "--out", directory / "masks", "--format", "tif", "--json").lines
        assert [(record["channels"], record["cloud_fraction"]) for record in records] == [
            ("window midwave red", 0.75)
        ] * 2


def test_mask_reads_surface_temperature_file(cli, tmp_path):
    path = write_imagery(tmp_path, np.full((32, 32), 286.0))
    coordinates = {"lat": np.arange(20.0, 50), "lon": np.arange(-100.0, -60)}
    variables = {
        name: (("lat", "lon"), np.full((30, 40), kelvin), {"units": "K"})
        for name, kelvin in (("d2m", 280), ("t2m", 303))
    }
    xarray.Dataset(variables, coordinates).to_netcdf("era5.nc")
    records = cli(*MASK, path, "--json").lines + cli(*MASK, path, "--surface-temperature", "era5.nc", "--json").lines
    assert [record["cloud_fraction"] for record in records] == [0, 1]


def test_mask_writes_each_step_of_stack(cli, tmp_path):
    scenes = [
        xarray.load_dataset(write_imagery(tmp_path, make_abi_scene((48, 64), cover=cover)[0])) for cover in (0.2, 0.7)
    ]
    times = np.array(["2025-06-01T18:02:35.123456", "2025-06-01T18:07:35.5"], "datetime64[ns]")
    stack = xarray.concat(scenes, "time", data_vars=["CMI", "DQF"]).assign_coords(time=times)
    stack.to_netcdf("stack.nc")
    records = cli(*MASK, "stack.nc", "--out", "mask.nc", "--png", "look.png", "--json").lines
    assert [record["time"] for record in records] == ["2025-06-01T18:02:35+00:00", "2025-06-01T18:07:35+00:00"]
    mask = xarray.load_dataset("mask.nc").cloud_mask
    assert stack.CMI.where(mask == 0).shape == (2, 48, 64)
    assert mask.mean(("x", "y")).values == pytest.approx([0.2, 0.7], abs=0.08)
    assert sorted(map(str, Path().glob("*.png"))) == ["look-20250601T180235.png", "look-20250601T180735.png"]


def test_mask_writes_site_series_from_windows(cli, tmp_path, monkeypatch):
    for index in (1, 0):
        path = write_imagery(
            tmp_path / "scans",
            make_abi_scene((64, 2400), index)[0],
            start=START + timedelta(hours=index),
            corner=(-0.09, 0.09),
        )
        path = path.rename(path.with_name(f"{1 - index}.nc"))
    latitude, longitude = read_temperature(path).grid.places(np.array([30, 30]), np.array([100, 2300]))
    lines = [
        f"{name};{lat:.3f};{lon:.3f}".replace(".", ",")
        for name, lat, lon in zip(("=west", "east"), latitude, longitude, strict=True)
    ]
    Path("sites.csv").write_text("\n".join(["My sites", "Name;Lat;Lon", *lines, "far;10;100"]))
    expected = cli(*MASK, "scans", "--sites", "sites.csv", "--json").lines

    widths = []
    read_window = Georeference.read_window

    def record_width(self, variable, window):
        widths.append(window[1].stop - window[1].start)
        return read_window(self, variable, window)

    monkeypatch.setattr(Georeference, "read_window", record_width)
    cli(*MASK, "scans", "--sites", "sites.csv", "--csv", "series.csv")
    assert 0 < max(widths) < 600
    rows = read_rows("series.csv")
    assert [(row["time"][11:13], row["site"]) for row in rows] == [
        (hour, site) for hour in ("18", "19") for site in ("'=west", "east", "far")
    ]
    covers = [float(row["cloud_cover_at"]) if row["cloud_cover_at"] else None for row in rows]
    assert covers == [record["cloud_cover_at"] for record in expected[3:] + expected[:3]]
    assert len(set(covers)) > 2
    assert "outside the scene" in rows[2]["message"]


def test_mask_measures_sites_in_noaa_masks(cli, tmp_path):
    path = write_mask(tmp_path / "masks", np.tile(np.arange(320) >= 160, (256, 1)))
    cli(*MASK, path.parent, "--at", "32,-83.5", "--at", "32,-79.5", "--csv", "series.csv")
    assert [(row["cloud_cover_at"], row["model"]) for row in read_rows("series.csv")] == [
        ("0.0", "stored"),
        ("1.0", "stored"),
    ]


def test_mask_draws_coastline_and_loop_in_order_of_time(cli, tmp_path):
    for name, minutes, kelvin in (("b", 0, 296), ("a", 5, 220)):
        write_imagery(tmp_path / "scans", np.full((256, 320), kelvin), start=START + timedelta(minutes=minutes)).rename(
            f"scans/{name}.nc"
        )
    cli(*MASK, "scans", "--png", "looks", "--mp4", "loop.mp4")
    image = np.asarray(Image.open("looks/b-mask.png"))
    assert image.shape[1] == 640
    assert image[512:].max() == 255  # the caption
    grid = read_temperature("scans/b.nc").grid
    for location, has_line in (((30.29, -81.39), True), ((30.29, -80.5), False)):  # Jacksonville Beach, and offshore
        row, column = (round(2 * float(index)) for index in grid.find_pixels(*np.array(location)))
        assert (image[row - 4 : row + 5, column - 4 : column + 5, 0].max() > 180) == has_line
    with av.open("loop.mp4") as video:
        red_levels = [frame.to_ndarray(format="rgb24")[:512, :, 0].mean() for frame in video.decode(video=0)]
    assert len(red_levels) == 2
    assert red_levels[0] < 100 < red_levels[1]
