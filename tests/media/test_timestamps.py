import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from PIL import ExifTags, Image

import skygauge
from skygauge.media.photos import read_capture_time
from skygauge.media.series import order_series
from skygauge.media.timestamps import localize_time, parse_filename_time

BERLIN = ZoneInfo("Europe/Berlin")
DENVER_GPS = {1: "N", 2: (39.0, 44.0, 32.9), 3: "W", 4: (105.0, 10.0, 43.0)}


def write_photo(path, details, gps=None, image=None):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(details)
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps or {})
    (image or Image.new("RGB", (8, 8))).save(path, exif=exif)
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("IMG_20240622_193005.jpg", "2024-06-22T19:30:05"),
        ("cam-2024-06-22T19-30-05Z.jpg", "2024-06-22T19:30:05+00:00"),
        ("Shot 2024-06-22 at 7.30.05 PM.png", "2024-06-22T19:30:05"),
        ("1719084605.jpg", "2024-06-22T19:30:05+00:00"),
        ("1719084605.fits.gz", "2024-06-22T19:30:05+00:00"),
        ("DSC_0042.jpg", None),
        ("PXL_20240622_193005123.NIGHT.jpg", "2024-06-22T19:30:05.123000+00:00"),
        ("cam_2024-06-22T19-30-05-006782+00-00.jpg", "2024-06-22T19:30:05.006782+00:00"),
        ("2024-06-22_19_30_05+05_30.jpg", "2024-06-22T19:30:05+05:30"),
        ("2024-06-22T19-30-05-04-00.jpg", "2024-06-22T19:30:05-04:00"),
        ("2024-06-22T19:30:05.5-0400.jpg", "2024-06-22T19:30:05.500000-04:00"),
        ("2024-06-22 19:30:05 -0400.jpg", "2024-06-22T19:30:05-04:00"),
        ("20240622T193005+02.jpg", "2024-06-22T19:30:05+02:00"),
        ("20240622_193005_UTC-4.jpg", "2024-06-22T19:30:05-04:00"),
        ("20240622_193005-UTC-cam1.jpg", "2024-06-22T19:30:05+00:00"),
        ("20240622_193005-0100.jpg", "2024-06-22T19:30:05"),
        ("20240622T193005-0001.jpg", "2024-06-22T19:30:05"),
        ("20240622T193005-01.jpg", "2024-06-22T19:30:05"),
    ],
)
def test_parse_filename_time(name, expected):
    time = parse_filename_time(name)
    assert (time and time.isoformat()) == expected


def test_analyze_computes_the_sun_from_exif(scene, tmp_path):
    details = {0x9003: "2003:10:17 12:30:30", 0x9011: "-07:00"}
    sky = skygauge.analyze(
        write_photo(tmp_path / "20200101_000000.jpg", details, DENVER_GPS, Image.fromarray(scene.rgb))
    )
    assert sky.time == "2003-10-17T12:30:30-07:00"
    # The worked example of NREL's solar position algorithm.
    assert (sky.sun_azimuth, sky.sun_elevation) == pytest.approx((194.34, 90 - 50.11), abs=0.15)


@pytest.mark.parametrize(
    ("fix_time", "position", "expected_offset"),
    [
        ((19, 30, 10), DENVER_GPS, "-07:00"),
        ((19, 30, 10), {}, "-07:00"),
        ((6, 45, 30), {1: "N", 2: (27.0, 42.0, 0.0), 3: "E", 4: (85.0, 19.0, 0.0)}, "+05:45"),
        ((19, 0, 30), DENVER_GPS, ""),  # -06:30 is no zone
        ((19, 22, 0), DENVER_GPS, ""),
        ((13, 30, 30), DENVER_GPS, ""),  # -01:00 is no zone at this longitude
    ],
)
def test_read_capture_time_takes_the_zone_from_a_fresh_gps_fix(fix_time, position, expected_offset, tmp_path):
    gps = position | {7: tuple(map(float, fix_time)), 29: "2003:10:17"}
    path = write_photo(tmp_path / "a.jpg", {0x9003: "2003:10:17 12:30:30"}, gps)
    assert read_capture_time(path).isoformat() == "2003-10-17T12:30:30" + expected_offset


def test_read_capture_time_takes_the_zone_from_a_utc_name(tmp_path):
    path = write_photo(tmp_path / "PXL_20240622_173005123.jpg", {0x9003: "2024:06:22 19:30:05"})
    assert read_capture_time(path).isoformat() == "2024-06-22T19:30:05+02:00"


@pytest.mark.parametrize("zone", [BERLIN, None])
@pytest.mark.parametrize("has_numbered_names", [True, False])
def test_order_series_keeps_the_repeated_hour_in_order(has_numbered_names, zone, tmp_path):
    instants = [datetime(2024, 10, 26, 23, 35, tzinfo=UTC) + index * timedelta(seconds=601) for index in range(18)]
    paths = []
    for index, instant in enumerate(instants):
        local_time = instant.astimezone(BERLIN)
        name = f"IMG_{index}" if has_numbered_names else f"{local_time:%Y%m%d_%H%M%S}"
        paths.append(str(write_photo(tmp_path / f"{name}.jpg", {0x9003: f"{local_time:%Y:%m:%d %H:%M:%S}"})))
        os.utime(paths[-1], (0, 0 if has_numbered_names else instant.timestamp()))
    entries = order_series(paths[::-1], zone=zone)
    assert [(entry.path, entry.offset_s) for entry in entries] == [
        (path, 601 * index) for index, path in enumerate(paths)
    ]
    if zone:
        assert [entry.fold for entry in entries] == [instant.astimezone(BERLIN).fold for instant in instants]


def test_order_series_sorts_shuffled_names_by_time(tmp_path):
    clocks = {"a": "02:40", "b": "02:00", "c": "02:05", "d": "02:35"}
    paths = [
        write_photo(tmp_path / f"{name}.jpg", {0x9003: f"2024:10:27 {clock}:00"}) for name, clock in clocks.items()
    ]
    assert [entry.offset_s for entry in order_series(paths)] == [0, 300, 2100, 2400]


@pytest.mark.parametrize(("written_hour", "expected_offset"), [(0, "+02:00"), (1, "+01:00"), (9, "+02:00")])
def test_localize_time_chooses_the_occurrence_at_which_the_file_was_written(written_hour, expected_offset):
    written_s = datetime(2024, 10, 27, written_hour, 31, tzinfo=UTC).timestamp()
    assert localize_time(datetime(2024, 10, 27, 2, 30), BERLIN, written_s).isoformat().endswith(expected_offset)
