import numpy as np
import pytest

from skygauge.camera import cie
from skygauge.camera.cie_fit import fit_cie_sky, fit_sun_position
from skygauge.camera.lens import (
    Equirectangular,
    Fisheye,
    Pinhole,
    compute_angular_distance,
    compute_ray_grid,
    direction,
)
from skygauge.camera.photometry import compute_horizontal_illuminance, compute_sky_view_factor, find_sun_disc
from skygauge.camera.radiance import convert_view_to_lens
from skygauge.camera.tregenza import PATCH_AZIMUTH_DEG, PATCH_ELEVATION_DEG, PATCH_SOLID_ANGLE, get_patch_indices
from skygauge.core.errors import UsageError
from skygauge.datasets.render import render_dome
from tests.synthetic.radiance import run_radiance

SIZE = (128, 128)
RAYS = compute_ray_grid(Fisheye(), SIZE, SIZE)

# L / Lz with the sun 30 degrees from the zenith, at (zenith angle, sun distance) = (45, 75), (75, 45) and (20, 10)
# degrees. Computed separately from the coefficient table of ISO 15469, with scalar arithmetic.
EXPECTED_RELATIVE_LUMINANCE = {
    1: (0.8325846, 0.4244627, 0.9707801),
    2: (0.4997014, 0.3472771, 1.3202069),
    3: (0.9067017, 0.7026908, 0.9834460),
    4: (0.5441851, 0.5749114, 1.3374317),
    5: (1.0000000, 1.0000000, 1.0000000),
    6: (0.6001809, 0.8181571, 1.3599443),
    7: (0.4485942, 0.7078574, 1.7862581),
    8: (0.3419068, 0.6261815, 2.1856388),
    9: (0.7669380, 1.7029793, 1.4242682),
    10: (0.5732337, 1.4733926, 1.8707462),
    11: (0.4369037, 1.3033855, 2.2890172),
    12: (0.4544524, 1.6224817, 2.3034462),
    13: (0.3593669, 1.4831237, 2.5407825),
    14: (0.3710116, 1.8075020, 2.5535567),
    15: (0.2869260, 1.7094450, 2.5946000),
}


@pytest.mark.parametrize("sky_type", range(1, 16))
def test_relative_luminance_matches_reference_values(sky_type):
    directions = direction(np.array([180, 0, 0]), np.array([45, 15, 70]))
    actual = cie.relative_luminance(sky_type, directions, sun=direction(0, 60))
    assert actual == pytest.approx(EXPECTED_RELATIVE_LUMINANCE[sky_type], abs=1e-6)


def test_compute_gradation_and_indicatrix_match_reference_values():
    assert cie.compute_gradation(1, 0.0) == pytest.approx(2.9863412)
    assert cie.compute_indicatrix(12, np.radians(30)) == pytest.approx(3.3264628)


def test_relative_luminance_rejects_unknown_type():
    with pytest.raises(UsageError, match=r"sky_type .* got 16"):
        cie.relative_luminance(16, direction(0, 45), sun=direction(0, 60))


@pytest.mark.parametrize(("sky_type", "zenith_to_illuminance"), [(1, 0.4082), (3, 0.3610), (5, 0.3183)])
def test_compute_horizontal_illuminance_matches_standard_ratios(sky_type, zenith_to_illuminance):
    illuminance = compute_horizontal_illuminance(render_dome(sky_type, Fisheye(), SIZE, (0, 40)), RAYS)
    assert 1 / illuminance == pytest.approx(zenith_to_illuminance, rel=0.003)


def test_get_patch_indices_gives_nominal_solid_angles():
    rays = compute_ray_grid(Fisheye(), (600, 600), (600, 600))
    areas = np.bincount(get_patch_indices(rays.directions[rays.above_horizon]), rays.solid_angle[rays.above_horizon])
    assert areas == pytest.approx(PATCH_SOLID_ANGLE, rel=0.04)


def test_get_patch_indices_matches_radiance_numbering():
    centers = direction(PATCH_AZIMUTH_DEG, PATCH_ELEVATION_DEG)
    rng = np.random.default_rng(0)
    directions = np.vstack([centers, direction(rng.uniform(0, 360, 300), rng.uniform(0, 90, 300))])
    text = "\n".join(" ".join(map(str, vector)) for vector in directions)
    output = run_radiance("rcalc", "-f", "tregenza.cal", "-e", "Dx=$1;Dy=$2;Dz=$3;$1=tbin", stdin=text.encode())
    expected = [int(word) - 1 for word in output.split()]
    assert get_patch_indices(directions).tolist() == expected
    assert expected[:145] == list(range(145))


@pytest.mark.parametrize("sky_type", cie.TYPES)
def test_fit_sun_position_recovers_sun_and_type(sky_type):
    rng = np.random.default_rng(sky_type)
    sun = rng.uniform(0, 360), rng.uniform(10, 70)
    luminance = 5000 * render_dome(sky_type, Fisheye(), SIZE, sun, noise=0.05, seed=sky_type)
    fitted_sun = fit_sun_position(luminance, RAYS.above_horizon, RAYS)
    if sky_type in (1, 3, 5):
        assert fitted_sun is None
    else:
        assert compute_angular_distance(direction(*fitted_sun), direction(*sun)) < 1.5
    fit = fit_cie_sky(luminance, RAYS.above_horizon, RAYS, fitted_sun and direction(*fitted_sun))
    assert fit.sky_type == sky_type
    assert fit.zenith_luminance == pytest.approx(5000, rel=0.03)


@pytest.mark.parametrize(
    ("lens", "size"),
    [(Equirectangular(), (512, 256))]
    + [
        (Fisheye(projection=name), (256, 256)) for name in ("equidistant", "equisolid", "orthographic", "stereographic")
    ],
)
def test_compute_sky_view_factor_matches_analytic_geometries(lens, size):
    rays = compute_ray_grid(lens, size, size)
    east, up = rays.directions[..., 0], rays.directions[..., 2]
    # A circular courtyard with walls up to elevation h has cos(h)^2; a canyon with height / width 1 has 1 / sqrt(5).
    assert compute_sky_view_factor(up > np.sin(np.radians(30)), rays) == pytest.approx(0.75, abs=0.01)
    assert compute_sky_view_factor(up > 2 * abs(east), rays) == pytest.approx(5**-0.5, abs=0.01)
    assert compute_sky_view_factor(rays.in_view, rays) == pytest.approx(1)


@pytest.mark.parametrize("lens", [Fisheye(fov=120), Fisheye(radius=100), Equirectangular(fov=180)])
def test_compute_sky_view_factor_is_none_for_partial_hemisphere(lens):
    rays = compute_ray_grid(lens, SIZE, SIZE)
    assert compute_sky_view_factor(rays.in_view, rays) is None


def test_find_sun_disc_ignores_aureole_and_reflection():
    luminance = render_dome(15, Fisheye(), SIZE, (90, 30))
    assert find_sun_disc(luminance, RAYS.above_horizon, RAYS) is None
    luminance[64, 100] = 1e4
    assert find_sun_disc(luminance, RAYS.above_horizon, RAYS) == pytest.approx(RAYS.directions[64, 100], abs=1e-6)
    sky_mask = RAYS.above_horizon.copy()
    sky_mask[50:80, 85:] = False
    assert find_sun_disc(luminance, sky_mask, RAYS) is None


@pytest.mark.parametrize(
    "view",
    [
        "-vta -vh 180 -vv 180 -vd 0 0 1 -vu 0 1 0",
        "-vth -vh 180 -vv 180 -vd 0 0 2 -vu 1 1 0",
        "-vts -vh 200 -vv 200 -vd 0 0 1 -vu -1 0 0",
        "-vta -vh 360 -vv 360 -vd 0 0 1 -vu 0 -1 0",
        "-vth -vh 120 -vv 120 -vd 0 0 1 -vu 0 1 0 -vs 0.1 -vl -0.2",
        "-vtv -vh 70 -vv 70 -vd 1 -1 0.6 -vu 0 0 1",
        "-vtv -vh 90 -vv 90 -vd 0 0 1 -vu 1 0 0",
    ],
)
def test_convert_view_to_lens_matches_vwrays(view):
    output = run_radiance("vwrays", *view.split(), "-x", 24, "-y", 24)
    expected = np.array(output.split(), float).reshape(24, 24, 6)[..., 3:]
    rays = compute_ray_grid(convert_view_to_lens(view, (24, 24)), (24, 24), (24, 24))
    assert rays.in_view.sum() > 100
    assert rays.directions[rays.in_view] == pytest.approx(expected[rays.in_view], abs=1e-4)


@pytest.mark.parametrize(
    ("view", "configured", "expected"),
    [
        ("-vth -vh 180 -vv 180", Fisheye(north=30), Fisheye(projection="orthographic", north=30)),
        ("-vta -vh 180 -vv 180", Fisheye(projection="equisolid"), Fisheye(projection="equisolid")),
        ("-vta -vh 170 -vv 170", Fisheye(radius=40), Fisheye(radius=40)),
        ("-vtv -vh 104 -vv 80", Fisheye(), Fisheye()),
        ("-vta -vh 180 -vv 180 -vd 0 0 1 -vu 0 1 0", Pinhole(fov=50), Pinhole(fov=50)),
        ("-vtv -vh 104 -vv 80", None, None),
        ("-vta -vh 180 -vv 180 -vd 0 1 0", None, None),
        ("-vtv -vh 60 -vd 0 1 0 -vu 1 0 1", None, None),
        ("-vta -vh", Fisheye(), Fisheye()),
        ("-vta -vh nan -vd 0 0 1", None, None),
        ("-vta -vh 180 -vd 0 0 0", None, None),
    ],
)
def test_convert_view_to_lens_combines_view_with_configured_lens(view, configured, expected):
    assert convert_view_to_lens(view, SIZE, configured) == expected
