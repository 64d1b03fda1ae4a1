from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import Image

import skygauge
from skygauge.camera.lens import Fisheye
from skygauge.pipeline.camera_file import Camera, create_camera, read_camera_file

TEXT = (
    'latitude = 46.5\nlongitude = 6.6\ntimezone = "Europe/Zurich"\nmask = "masks/new.png"\nlens = "fisheye"\n'
    "radius = 400\n"
)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("masks/", "masks\\").encode(),
        TEXT.replace("latitude", "Latitude")
        .replace("fisheye", "Fisheye")
        .replace("Europe/Zurich", "europe/zurich")
        .encode(),
        TEXT.replace("lens =", "[lens]\ntype =").encode(),
    ],
)
def test_read_camera_file_ignores_encoding_and_letter_case(tmp_path, content):
    (path := tmp_path / "camera.toml").write_bytes(content)
    assert read_camera_file(path) == Camera(
        lens=Fisheye(radius=400),
        location=(46.5, 6.6),
        zone=ZoneInfo("Europe/Zurich"),
        mask=tmp_path / "masks" / "new.png",
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("radius", "raduis", "Did you mean: radius"),
        ("46.5", "46,5", "not valid TOML"),
        ("46.5", "146.5", "latitude"),
        ("Zurich", "Zurch", "time zone"),
        ("radius", "tilt", "no 'tilt'"),
    ],
)
def test_read_camera_file_names_the_error(tmp_path, old, new, cause):
    (path := tmp_path / "camera.toml").write_text(TEXT.replace(old, new))
    with pytest.raises(skygauge.UsageError, match=cause):
        read_camera_file(path)


def test_analyze_needs_a_time_zone_for_the_sun(scene, tmp_path):
    Image.fromarray(scene.rgb).save(path := tmp_path / "20250621_133500.jpg")
    unzoned = skygauge.analyze(path, camera=Camera(location=(46.5, 6.6)))
    assert (unzoned.time, unzoned.sun_azimuth) == ("2025-06-21T13:35:00", None)
    assert "zone" in unzoned.message
    zoned = skygauge.analyze(path, camera=Camera(location=(46.5, 6.6), zone=ZoneInfo("Europe/Zurich")))
    assert zoned.time == "2025-06-21T13:35:00+02:00"
    assert (zoned.sun_azimuth, zoned.sun_elevation) == pytest.approx((180, 90 - 46.5 + 23.44), abs=0.5)


@pytest.mark.parametrize(
    ("text", "expected_utc"),
    [
        ('timezone = "+02:00"', (10, 0, 0)),
        ('timezone = "UTC-3"', (15, 0, 0)),
        ('timezone = "-0330"', (15, 30, 0)),
        ('timezone = "gmt +5:45"', (6, 15, 0)),
        ('timezone = "+02:00"\nclock_offset = 90', (9, 58, 30)),
    ],
)
def test_read_camera_file_applies_utc_and_clock_offsets(tmp_path, text, expected_utc):
    (path := tmp_path / "camera.toml").write_text(text)
    time = read_camera_file(path).correct_time(datetime(2025, 6, 21, 12))
    assert time == datetime(2025, 6, 21, *expected_utc, tzinfo=UTC)


def test_camera_takes_the_keys_of_a_camera_file():
    camera = Camera(latitude=46.5, longitude=353.5, timezone="europe/zurich", lens="fisheye", center=np.array([4, 3]))
    assert (camera.location, camera.zone) == ((46.5, -6.5), ZoneInfo("Europe/Zurich"))
    assert camera.lens == Fisheye(center=(4, 3))
    mapping = {"Lat": 46.5, "Lon": -6.5, "time zone": "Europe/Zurich", "lens": {"type": "Fisheye", "centre": [4, 3]}}
    assert create_camera(mapping) == camera
    assert replace(camera, cloud_height_m=900).cloud_height_m == 900


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"latitude": 46.5}, "latitude and longitude"),
        ({"latitude": "46.5", "longitude": 6}, "latitude must be a number"),
        ({"cloud_height": 0}, "cloud_height must be above 0"),
        ({"fov": 90}, "fov needs lens"),
        ({"lens": "fisheye", "projection": "orthographic", "fov": 190}, "fov must be from 1 to 180, got 190"),
        ({"zone": "UTC", "timezone": "UTC"}, "twice"),
    ],
)
def test_camera_names_an_invalid_parameter(keys, expected_message):
    with pytest.raises(skygauge.UsageError, match=expected_message):
        Camera(**keys)


def test_read_camera_file_resolves_a_source_path_and_hides_a_source_url(tmp_path):
    (path := tmp_path / "camera.toml").write_text('source = "frames\\new"')
    assert read_camera_file(path).source == str(tmp_path / "frames" / "new")
    path.write_text('source = "http://user:secret@camera.invalid/a.jpg"')
    assert read_camera_file(path).source == "http://user:secret@camera.invalid/a.jpg"
    assert "secret" not in repr(read_camera_file(path))
