"""The expected digests are those that release 0.4.0 stored."""

import numpy as np
import pytest

from skygauge.pipeline.settings import create_settings


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "d03e38de3763"),
        ({"cuts": (0.3, 0.7), "every": 0, "interval": 10, "flow": "farneback"}, "49acd840cf03"),
        ({"lens": "equirect", "sun": (180, 35), "cloud_height": 900}, "669b5d458a99"),
        ({"sky_from": "grounded-sam2"}, "463d811016b1"),
        ({"mask": np.eye(4, 6)}, "ac5a6508b93b"),
    ],
)
def test_fingerprint_of_options_is_stable(options, expected):
    assert create_settings(**options).compute_fingerprint() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('name = "Roof"\nlatitude = 46.52\nlongitude = 6.57\ntimezone = "Europe/Zurich"', "49ef867b80f9"),
        ('lens = "fisheye"\ncenter = [968, 540]\nradius = 520\nnorth = 12\ntimezone = "+01:00"', "c72c4831f0bb"),
        ('lens = "pinhole"\nfov = 70\nheading = 180.5\ncloud_height = 1500', "09e5444cbf30"),
    ],
)
def test_fingerprint_of_camera_file_is_stable(tmp_path, text, expected):
    (tmp_path / "camera.toml").write_text(text)
    assert create_settings(camera=tmp_path / "camera.toml").compute_fingerprint() == expected


@pytest.mark.parametrize(
    "options", [{"camera": {"clock_offset": 60}}, {"forecast": [5]}, {"start_time": "2026-06-21T12:00:00"}]
)
def test_fingerprint_depends_on_option(options):
    assert create_settings(**options).compute_fingerprint() != create_settings().compute_fingerprint()
