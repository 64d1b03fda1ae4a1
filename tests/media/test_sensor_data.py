import sys
from datetime import UTC, datetime

import numpy as np
import pytest
import tifffile

import skygauge
from skygauge.core.errors import InputError, TooLargeError
from skygauge.media.bayer import BAYER_PATTERNS, compute_green_mismatch, demosaic
from skygauge.media.color import decode_srgb
from skygauge.media.discovery import find_media
from skygauge.media.photos import read_capture_time, read_photo
from skygauge.media.stretch import apply_stretch, compute_stretch
from tests.synthetic.image_files import COLORS, make_mosaic, make_quadrants, sample_quadrants, write_dng, write_fits

LINEAR = decode_srgb(make_quadrants())
COUNTS = (LINEAR * 20_000).astype(np.uint16)
PLANES = np.moveaxis(COUNTS, 2, 0)


def stretch(pixels):
    return apply_stretch(pixels, compute_stretch(pixels))


EXPECTED = sample_quadrants(stretch(COUNTS))


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.fits", PLANES, {}),
        ("a.FIT", PLANES.astype(np.int16), {}),
        ("a.fts", PLANES.astype(np.int32) * 1000, {}),
        ("a.fits", PLANES / 1e9, {}),
        ("a.fits", PLANES[None].astype(np.float32), {}),
        ("a", COUNTS, {}),
        ("a.fits.gz", PLANES, {}),
        ("a.fit.bz2", PLANES, {}),
        ("a.fits.fz", PLANES, {"tile_compressed": True}),
        ("a.fits", PLANES[:, ::-1], {"ROWORDER": "BOTTOM-UP"}),
        ("a.fits", PLANES, {"ROWORDER": "TOP-DOWN"}),
        *[("a.fits", make_mosaic(COUNTS, pattern), {"BAYERPAT": pattern}) for pattern in BAYER_PATTERNS],
        ("a.fits", make_mosaic(LINEAR, "RGGB"), {"BAYERPAT": "rggb "}),
        ("a.fits", make_mosaic(COUNTS, "GRBG"), {"BAYERPAT": "RGGB", "XBAYROFF": 1}),
        ("a.fits", make_mosaic(COUNTS, "RGGB")[::-1], {"BAYERPAT": "RGGB", "ROWORDER": "BOTTOM-UP"}),
        ("a.fits", make_mosaic(COUNTS[::-1], "RGGB"), {"BAYERPAT": "RGGB", "ROWORDER": "BOTTOM-UP"}),
    ],
)
def test_read_photo_gives_the_same_image_for_each_form_of_fits(name, data, options, tmp_path):
    path = write_fits(tmp_path / name, data, DATE_OBS="2024-06-22T19:30:05.25", **options)
    frame = read_photo(path)
    assert (frame.size, frame.time) == ((96, 64), datetime(2024, 6, 22, 19, 30, 5, 250_000, UTC))
    assert sample_quadrants(frame.rgb) == pytest.approx(EXPECTED, abs=2)
    assert [media.name for media in find_media([tmp_path])] == [name]
    with pytest.raises(TooLargeError):
        read_photo(path, max_pixels=1000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut off"):
        read_photo(path)


def test_read_photo_takes_a_well_exposed_8_bit_fits_as_it_is(tmp_path):
    path = write_fits(tmp_path / "a.fits", np.moveaxis(make_quadrants(), 2, 0))
    assert np.array_equal(sample_quadrants(read_photo(path).rgb), COLORS)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"SITELAT": 28.75, "SITELONG": -17.875}, (28.75, -17.875)),
        ({"SITELAT": "+28 45 00", "SITELONG": "-17:52:30.0"}, (28.75, -17.875)),
        ({"LAT_OBS": "-0d30m00s", "LONG_OBS": "17d52m30s"}, (-0.5, 17.875)),
        ({"LATITUDE": "28:45 S", "LONGITUD": "17:52.5W"}, (-28.75, -17.875)),
        ({"OBSGEO_B": 28.75, "OBSGEO_L": 342.125}, (28.75, -17.875)),
        ({"SITELAT": 0.0, "SITELONG": 0.0}, None),
        ({"SITELAT": "unknown", "SITELONG": 3}, None),
    ],
)
def test_read_photo_reads_the_site_from_a_fits_header(keywords, expected, tmp_path):
    assert read_photo(write_fits(tmp_path / "a.fits", PLANES[0], **keywords)).location == expected


def test_read_capture_time_joins_the_fits_date_and_time(tmp_path):
    path = write_fits(tmp_path / "a.fits", PLANES[0], DATE_OBS="2024-06-22", TIME_OBS="19:30:05")
    assert read_capture_time(path) == datetime(2024, 6, 22, 19, 30, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [(np.zeros((5, 8, 8)), {}, "shape"), (np.zeros(8), {}, "no image"), (PLANES[0], {"BAYERPAT": "CYGM"}, "BAYERPAT")],
)
def test_read_photo_refuses_unsupported_fits(data, keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_photo(write_fits(tmp_path / "a.fits", data, **keywords))


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_read_photo_develops_a_dng(name, tmp_path):
    path = write_dng(tmp_path / name, np.rot90(LINEAR), orientation=6)
    frame = read_photo(path, pixels=1000)
    assert (frame.size, frame.full().shape) == ((96, 64), (64, 96, 3))
    assert frame.time == read_capture_time(path) == datetime(2024, 6, 22, 19, 30, 5)
    assert sample_quadrants(frame.rgb) == pytest.approx(EXPECTED, abs=4)


def test_analyze_many_names_the_missing_extra_for_each_file(photo, monkeypatch):
    write_fits(photo.with_name("a.fits"), PLANES)
    write_dng(photo.with_name("b.dng"), LINEAR)
    photo.with_name("c.jxl").write_bytes(b"\xff\x0a" + bytes(20))
    monkeypatch.setitem(sys.modules, "rawpy", None)
    *errors, sky = skygauge.analyze_many(photo.parent)
    assert [(error.status, "skygauge[astro]" in error.message) for error in errors] == [("error", True)] * 3
    assert sky.status == "ok"


@pytest.mark.parametrize("bias", [0, 1000])
@pytest.mark.parametrize("pattern", [None, "RGGB"])
def test_analyze_finds_a_dark_frame_too_dark(bias, pattern, tmp_path):
    rng = np.random.default_rng(0)
    dark = rng.normal(bias + np.linspace(0, 20, 320), 25, (240, 320)).clip(0)
    dark[rng.random(dark.shape) < 0.002] = 60_000
    keywords = {"BAYERPAT": pattern} if pattern else {}
    assert skygauge.analyze(write_fits(tmp_path / "a.fits", dark.astype(np.uint16), **keywords)).status == "too_dark"


def test_read_photo_keeps_a_floating_point_dark_frame_black(tmp_path):
    dark = np.random.default_rng(0).normal(0.01, 0.001, (240, 320)).astype(np.float32)
    tifffile.imwrite(path := tmp_path / "a.tif", dark)
    assert not read_photo(path).rgb.any()


def test_compute_stretch_is_independent_of_gain_bias_hot_pixels_and_green_cast(scene):
    linear = decode_srgb(scene.rgb)
    linear[:, : linear.shape[1] // 5] = 0  # outside the image circle
    rng = np.random.default_rng(0)
    counts = (800 + linear * [1500, 3000, 1500]).astype(np.uint16)
    is_hot = rng.random(linear.shape[:2]) < 0.002
    counts[is_hot] = 65535
    assert np.abs(stretch(counts).astype(int) - stretch(linear))[~is_hot].mean() < 4


def test_demosaic_removes_hot_pixels_and_keeps_stars():
    y, x = np.mgrid[:32, :32]
    mosaic = (1000 + 9000 * np.exp(-((x - 8) ** 2 + (y - 8) ** 2) / 2)).astype(np.uint16)
    mosaic[20, 21] = 30_000
    rgb = demosaic(mosaic, "RGGB")
    assert (rgb[8, 8, 0], rgb[16:, 16:].max()) == (10_000, 1000)


def test_compute_green_mismatch_finds_green_in_a_noisy_grey_sky():
    mosaic = make_mosaic(np.random.default_rng(0).poisson([1000, 4000, 1020], (128, 128, 3)).astype(np.uint16), "RGGB")
    assert compute_green_mismatch(mosaic, "RGGB") < compute_green_mismatch(mosaic, "GBRG")
