import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import skygauge
from skygauge.camera import cie
from skygauge.camera.lens import Equirectangular, Fisheye, Pinhole, compute_angular_distance, direction
from skygauge.datasets.render import render_dome
from skygauge.media.color import encode_srgb
from skygauge.media.photos import read_photo
from skygauge.pipeline.daylight import compute_daylight_fields
from skygauge.pipeline.daylight_batch import analyze_daylight
from skygauge.pipeline.settings import create_settings
from tests.synthetic.radiance import ZENITH_VIEW, generate_sky, render_picture, run_radiance

SIZE = (160, 160)


def write_hdr(path, luminance, color=(1, 1, 1), header=""):
    content = cv2.imencode(".hdr", (luminance[..., None] * color[::-1]).astype(np.float32))[1].tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.replace(b"\n", b"\n" + header.encode(), 1))
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("sky_type", cie.TYPES)
def test_analyze_recovers_cie_type_from_noisy_domes(sky_type, tmp_path):
    rng = np.random.default_rng(sky_type)
    for lens, size, elevation, color in (
        (Fisheye(), (256, 256), 15, (1, 1, 1)),
        (Equirectangular(), (512, 256), 65, (0.6, 1, 1.7)),
        (Fisheye(), (128, 128), rng.uniform(15, 65), (1, 0.9, 0.7)),
    ):
        sun = rng.uniform(0, 360), elevation
        dome = render_dome(sky_type, lens, size, sun, noise=0.05, seed=sky_type) * 10 ** rng.uniform(-3, 4)
        sky = skygauge.analyze(write_hdr(tmp_path / "dome.hdr", dome, np.array(color)), lens=lens, sun=sun)
        assert (sky.cie_type, sky.cie_approximate) == (sky_type, False)
        assert sky.sky_fraction == pytest.approx(np.mean(dome > 0), abs=0.02)
        assert sky.sky_view_factor == pytest.approx(1, abs=0.001)
        assert sky.cie_fit.dome_seen > 0.9


def test_analyze_marks_photo_as_approximate_and_excludes_clipped_pixels(tmp_path):
    dome = render_dome(12, Fisheye(), (256, 256), (120, 40))
    Image.fromarray(encode_srgb(dome[..., None] * np.array([0.2, 0.33, 0.6]))).save(tmp_path / "dome.png")
    sky = skygauge.analyze(tmp_path / "dome.png", lens="fisheye", sun=(120, 40))
    assert (sky.cie_type, sky.cie_approximate) == (12, True)
    assert sky.cie_fit.dome_seen < 0.92
    [result] = analyze_daylight(tmp_path / "dome.png", lens="fisheye", calibration=179)
    assert (result.sky.cie_type, result.sun_source, result.diffuse_illuminance_lux) == (12, "fit", None)


def test_analyze_lists_plausible_types_of_narrow_view(tmp_path):
    lens = Pinhole(fov=45, heading=0, tilt=50)
    path = write_hdr(tmp_path / "a.hdr", render_dome(4, lens, (200, 150), (180, 20)))
    sky = skygauge.analyze(path, lens=lens, sun=(180, 20))
    assert 4 in sky.cie_fit.plausible
    assert len(sky.cie_fit.plausible) > 1
    assert "about equally" in sky.message
    assert sky.sky_view_factor is None
    [result] = analyze_daylight(path, lens=lens)
    assert (result.sky.cie_type, result.sun) == (None, None)
    assert "--sun" in result.sky.message


@pytest.mark.parametrize("sky_type", [4, 12])
def test_analyze_rejects_sun_that_contradicts_image(sky_type, tmp_path):
    path = write_hdr(tmp_path / "a.hdr", render_dome(sky_type, Fisheye(), SIZE, (135, 40)))
    sky = skygauge.analyze(path, lens="fisheye", sun=(315, 40))
    assert sky.cie_type is None
    assert "the image has it at 135,40" in sky.message


def test_compute_daylight_fields_rejects_broken_cloud(tmp_path):
    is_cloud = cv2.resize(np.random.default_rng(0).random((8, 8)), SIZE) > 0.5
    path = write_hdr(tmp_path / "a.hdr", render_dome(12, Fisheye(), SIZE, (135, 40)) * np.where(is_cloud, 4, 1))
    settings = create_settings(lens="fisheye", sun=(135, 40))
    fields = compute_daylight_fields(read_photo(path), None, np.ones(SIZE, bool), settings)
    assert "cie_type" not in fields
    assert "broken cloud" in fields["message"]


@pytest.mark.parametrize(("option", "expected_type"), [("-c", 1), ("-s", 12), ("-u -g 1", 5)])
def test_cie_command_classifies_gensky_skies(option, expected_type, cli, tmp_path):
    render_picture(tmp_path / "sky.hdr", generate_sky("gensky", (135, 40), *option.split()))
    [result] = cli("cie", "sky.hdr", "--lens", "fisheye", "--sun", "135,40", "--json").lines
    assert (result["cie_type"], result["sun_source"]) == (expected_type, "given")
    assert result["cie_residual"] < min(0.1, result["cie_runner_up_residual"])


@pytest.mark.parametrize("lens", [None, "fisheye"])
@pytest.mark.parametrize("view", [ZENITH_VIEW, "-vth -vh 180 -vv 180 -vd 0 0 1 -vu 1 0 0", ZENITH_VIEW + " -vts"])
def test_analyze_daylight_reads_view_and_matches_radiance_photometry(view, lens, tmp_path):
    zenith_radiance = 20
    diffuse_scene = generate_sky("gensky", (135, 40), "-s", "-b", zenith_radiance)
    octree = render_picture(tmp_path / "diffuse.hdr", diffuse_scene, size=4).with_suffix(".oct")
    irradiance = run_radiance("rtrace", "-h", "-I", "-ab", 1, "-ad", 8192, octree, stdin=b"0 0 0 0 0 1").split()[0]
    # A sun of 3 degrees, so that it covers pixel centres.
    sun = "void light solar 0 0 3 2e5 2e5 2e5\nsolar source sun 0 0 4 {} {} {} 3\n".format(*direction(135, 40))
    path = render_picture(tmp_path / "sky.hdr", diffuse_scene + sun.encode(), view)
    path.write_bytes(run_radiance("pfilt", "-1", "-e", 0.01, path))
    [result] = analyze_daylight(path, lens=lens)
    assert (result.sky.cie_type, result.sun_source) == (12, "disc")
    assert compute_angular_distance(direction(*result.sun), direction(135, 40)) < 0.5
    assert result.zenith_luminance_cd_m2 == pytest.approx(179 * zenith_radiance, rel=0.02)
    assert result.diffuse_illuminance_lux == pytest.approx(179 * float(irradiance), rel=0.02)
    assert result.sky.sky_view_factor == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("header", "calibration", "expected_zenith"),
    [("", None, None), ("EXPOSURE=1.0\n", None, None), ("EXPOSURE=0.5\n", None, 358), ("", 1000, 1000)],
)
def test_analyze_daylight_gives_photometry_only_if_calibrated(header, calibration, expected_zenith, tmp_path):
    path = write_hdr(tmp_path / "a.hdr", render_dome(1, Fisheye(), SIZE, (0, 45)), header=header)
    [result] = analyze_daylight(path, lens="fisheye", calibration=calibration)
    assert (result.sky.cie_type, result.sun, result.sun_source) == (1, None, None)
    expected = pytest.approx((expected_zenith, expected_zenith / 0.4082), rel=0.01) if expected_zenith else (None, None)
    assert (result.zenith_luminance_cd_m2, result.diffuse_illuminance_lux) == expected


def test_analyze_daylight_uses_image_circle_that_is_not_inscribed(tmp_path):
    dome = render_dome(12, Fisheye(center=(190, 110), radius=80), (320, 240), (120, 40))
    [result] = analyze_daylight(write_hdr(tmp_path / "a.hdr", dome), lens="fisheye")
    assert result.sky.cie_type == 12
    assert result.sun == pytest.approx((120, 40), abs=2)


def test_analyze_daylight_uses_capture_time_and_location(tmp_path):
    # Solar noon at Greenwich on the June solstice: azimuth 180, elevation 90 - 51.48 + 23.44.
    header = "CAPDATE= 2025:06:21 13:02:00\nGMT= 2025:06:21 12:02:00\n"
    path = write_hdr(tmp_path / "a.hdr", render_dome(13, Fisheye(), SIZE, (180, 62)), header=header)
    (tmp_path / "camera.toml").write_text('lens = "fisheye"\nlatitude = 51.48\nlongitude = 0\n')
    [result] = analyze_daylight(path, camera=tmp_path / "camera.toml")
    assert (result.sky.cie_type, result.sun_source) == (13, "time")
    assert result.sun == pytest.approx((180, 61.96), abs=0.3)


@pytest.mark.parametrize("sky_type", [3, 8, 15])
def test_to_radiance_renders_same_sky(sky_type, tmp_path):
    path = write_hdr(tmp_path / "a.hdr", render_dome(sky_type, Fisheye(), SIZE, (250, 30)))
    [original] = analyze_daylight(path, lens="fisheye", calibration=4000)
    [rendered] = analyze_daylight(render_picture(tmp_path / "b.hdr", original.to_radiance().encode()))
    assert rendered.sky.cie_type == original.sky.cie_type == sky_type
    assert rendered.cie_residual < 0.02
    assert rendered.sun == (None if sky_type == 3 else pytest.approx((250, 30), abs=1))
    assert rendered.diffuse_illuminance_lux == pytest.approx(original.diffuse_illuminance_lux, rel=0.01)


def test_cie_command_exports_directory_and_continues_after_error(cli, tmp_path):
    write_hdr(tmp_path / "in/a.hdr", render_dome(12, Fisheye(), SIZE, (90, 30)), header="EXPOSURE=0.1\n")
    write_hdr(tmp_path / "in/day/a.hdr", render_dome(3, Fisheye(), SIZE, (90, 30)))
    Path("in/b.hdr").write_bytes(b"#?RADIANCE\n")
    Path("in/clip.mp4").write_bytes(b"skipped")
    options = ["--lens", "fisheye", "--csv", "a.csv", "--patches", "p.csv", "--false-color", "in", "--radiance", "out"]
    for _ in range(2):  # a rerun replaces its own outputs and does not read them
        output = cli("cie", "in", *options, status=1)
        assert "type 12 (clear)" in output.out
        assert "b.hdr" in output.err
        assert [(row["status"], row["cie_type"]) for row in read_csv("a.csv")] == [
            ("ok", "12"),
            ("error", ""),
            ("ok", "3"),
        ]
    outputs = {path.as_posix() for pattern in ("*.png", "*.rad") for path in Path().rglob(pattern)}
    assert outputs == {"in/a.png", "in/day/a.png", "out/a.rad", "out/day/a.rad"}
    assert Image.open("in/a.png").height == 400
    patches = read_csv("p.csv")
    assert [row["unit"] for row in patches] == ["cd/m2"] * 145 + ["relative"] * 145
    patch = patches[102]
    assert (patch["patch"], patch["azimuth"], patch["elevation"]) == ("103", "270", "42")
    expected = 1790 * cie.relative_luminance(12, direction(270, 42), direction(90, 30))
    assert float(patch["luminance"]) == pytest.approx(expected, rel=0.02)


def test_cie_command_plots_one_image(cli, tmp_path):
    for name in ("a.hdr", "b.hdr"):
        write_hdr(tmp_path / name, render_dome(12, Fisheye(), SIZE, (90, 30)))
    assert "--plot" in cli("cie", ".", "--lens", "fisheye", "--plot", "fit.png", status=2).err
    cli("cie", "a.hdr", "--lens", "fisheye", "--plot", "fit.png")
    assert Image.open("fit.png").width > 800


def test_cie_command_names_cause_of_invalid_usage(cli, photo, tmp_path):
    write_hdr(tmp_path / "a.hdr", render_dome(12, Fisheye(), SIZE, (90, 30)))
    Path("notes.csv").write_text("source,comment\n")
    Path("empty").mkdir()
    assert "--lens" in cli("cie", photo, status=2).err
    assert "--lens" in cli("cie", "a.hdr", status=1).err
    assert "No image" in cli("cie", "empty", status=1).err
    assert "calibration" in cli("cie", "a.hdr", "--lens", "fisheye", "--calibration", "0", status=2).err
    assert "notes.csv" in cli("cie", "a.hdr", "--lens", "fisheye", "--csv", "notes.csv", status=2).err
    assert Path("notes.csv").read_text() == "source,comment\n"
