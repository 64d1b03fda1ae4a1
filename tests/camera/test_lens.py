import numpy as np
import pytest

from skygauge.camera.lens import Equirectangular, Fisheye, Pinhole, compute_ray_grid, direction

SIZE = (400, 300)


@pytest.mark.parametrize(
    ("projection", "expected_radius"),
    [("equidistant", 2 / 3), ("equisolid", 0.70711), ("orthographic", 0.86603), ("stereographic", 0.57735)],
)
def test_project_directions_follows_the_fisheye_projection(projection, expected_radius):
    lens = Fisheye(projection=projection)
    x, y, in_view = lens.project_directions(direction(90, 30), SIZE)
    assert (x, y, in_view) == (pytest.approx(200 - 150 * expected_radius, abs=0.01), pytest.approx(150), True)
    rays = compute_ray_grid(lens, SIZE, SIZE)
    assert rays.solid_angle[rays.above_horizon].sum() == pytest.approx(2 * np.pi, rel=0.04)


@pytest.mark.parametrize(
    "lens",
    [
        Fisheye(projection="stereographic", fov=200, north=40, mirrored=True, center=(190, 160), radius=170),
        Fisheye(projection="orthographic", north=-100),
        Equirectangular(fov=200, heading=10),
        Pinhole(fov=80, heading=130, tilt=32),
    ],
)
def test_project_directions_inverts_unproject_pixels(lens):
    x, y = np.random.default_rng(0).uniform(0, SIZE, (200, 2)).T
    directions, in_view = lens.unproject_pixels(x, y, SIZE)
    projected_x, projected_y, projected_in_view = lens.project_directions(directions[in_view], SIZE)
    assert projected_in_view.all()
    assert np.hypot(projected_x - x[in_view], projected_y - y[in_view]).max() < 1e-6
    assert not lens.project_directions(direction(200, -80), SIZE)[2]
