import numpy as np
import pytest

from skygauge.camera.cover import classify_condition, compute_cloud_cover, compute_oktas, compute_sky_color
from skygauge.camera.lens import Equirectangular, Fisheye, Pinhole, compute_ray_grid, direction


def test_compute_cloud_cover_ignores_ground():
    sky = np.array([[True, True, False, False]])
    assert compute_cloud_cover(np.array([[True, False, True, True]]), sky) == 0.5
    assert compute_cloud_cover(sky, np.zeros_like(sky)) is None


@pytest.mark.parametrize(("cover", "expected"), [(0, 0), (0.01, 0), (0.04, 1), (0.5, 4), (0.96, 7), (0.99, 8)])
def test_compute_oktas_follows_wmo_convention(cover, expected):
    assert compute_oktas(cover) == expected


def test_classify_condition_includes_cuts():
    assert [classify_condition(cover) for cover in (0.1, 0.11, 0.89, 0.9)] == [
        "clear",
        "partial",
        "partial",
        "overcast",
    ]


def test_compute_sky_color_averages_clear_pixels():
    assert (
        compute_sky_color(
            np.array([[[0, 100, 200], [32, 100, 250], [255] * 3]], np.uint8), np.array([[True, True, False]])
        )
        == "#1064e1"
    )


@pytest.mark.parametrize(
    ("lens", "size"),
    [
        (Fisheye(), (300, 300)),
        (Fisheye(projection="equisolid", radius=120), (400, 300)),
        (Equirectangular(), (480, 240)),
    ],
)
def test_compute_cloud_cover_weights_by_solid_angle(lens, size):
    view = compute_ray_grid(lens, size, size)
    assert view.solid_angle[view.above_horizon].sum() == pytest.approx(2 * np.pi, rel=0.01)
    assert compute_cloud_cover(
        view.directions[..., 2] > 0.5, view.above_horizon, solid_angle=view.solid_angle
    ) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("lens", "point", "azimuth", "elevation"),
    [
        (Fisheye(), (100, 0), 0, 0),
        (Fisheye(), (75, 50), 90, 45),
        (Fisheye(mirrored=True), (75, 50), 270, 45),
        (Fisheye(north=90), (125, 50), 0, 45),
        (Equirectangular(), (50, 25), 90, 45),
        (Equirectangular(fov=180, heading=180), (100, 50), 180, 45),
        (Pinhole(fov=90, heading=200), (200, 50), 245, 0),
        (Pinhole(fov=90, heading=200, tilt=20), (100, 50), 200, 20),
    ],
)
def test_unproject_pixels_follows_conventions(lens, point, azimuth, elevation):
    assert lens.unproject_pixels(*np.array(point, float)[:, None], (200, 100))[0][0] == pytest.approx(
        direction(azimuth, elevation), abs=1e-9
    )
