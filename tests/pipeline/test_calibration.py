from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image

import skygauge
from skygauge.camera.image_circle import find_image_circle
from skygauge.camera.lens import Fisheye, compute_angular_distance, direction
from skygauge.camera.sun import compute_sun_position
from skygauge.core.errors import InputError
from skygauge.pipeline.calibration import calibrate
from skygauge.pipeline.camera_file import read_camera_file
from tests.synthetic.cloud_layer import render_cloud_layer

SIZE = (320, 240)
LOCATION = (-33.9, 18.4)
LENS = Fisheye(projection="equisolid", center=(175, 112), radius=104, north=-130, mirrored=True)


def write_day(directory, lens, clock_ahead, hours=(6, 15), threshold=1.0):
    """Write a frame for each 20 minutes, named by a clock that is `clock_ahead` of UTC."""
    for index, minute in enumerate(range(60 * hours[0], 60 * hours[1], 20)):
        time = datetime(2025, 2, 10, tzinfo=UTC) + timedelta(minutes=minute)
        sun = direction(*compute_sun_position(time, LOCATION))
        rgb, _ = render_cloud_layer(lens, SIZE, index, threshold=threshold, sun=sun)
        Image.fromarray(rgb).save(directory / f"{time + clock_ahead:%Y%m%d_%H%M%S}.jpg", quality=90)
    return directory


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_day(tmp_path_factory.mktemp("frames"), LENS, timedelta(hours=2, minutes=15))


def compute_lens_error_deg(actual, expected):
    """Return the largest angle between two lenses' directions above 20° of elevation."""
    directions = direction(np.arange(0, 360, 30)[:, None], np.array([20, 50, 80]))
    x, y, _ = expected.project_directions(directions, SIZE)
    return compute_angular_distance(actual.unproject_pixels(x, y, SIZE)[0], directions).max()


def test_calibrate_command_writes_the_lens_and_the_clock(cli, frames, tmp_path):
    arguments = ("calibrate", frames, "--latitude", LOCATION[0], "--longitude", LOCATION[1], "--out", "camera.toml")
    cli(*arguments)
    camera = read_camera_file(tmp_path / "camera.toml")
    assert (camera.lens.projection, camera.lens.mirrored, camera.location) == ("equisolid", True, LOCATION)
    assert compute_lens_error_deg(camera.lens, LENS) < 1.5
    clock_error = camera.correct_time(datetime(2025, 2, 10, 12, 15)) - datetime(2025, 2, 10, 10, tzinfo=UTC)
    assert abs(clock_error) < timedelta(minutes=4)
    assert Image.open(tmp_path / "camera.png").width > 1000

    (tmp_path / "camera.toml").write_text('name = "Roof"')
    assert "--overwrite" in cli(*arguments, status=2).err
    assert (tmp_path / "camera.toml").read_text() == 'name = "Roof"'


def test_calibrate_reports_and_replaces_a_wrong_latitude(frames):
    result = calibrate(frames, latitude=-LOCATION[0], longitude=LOCATION[1], timezone="Africa/Johannesburg")
    assert result.camera.location[0] == pytest.approx(LOCATION[0], abs=1.5)
    assert "contradicts latitude 33.9" in result.message
    assert result.median_error_deg < 0.5


@pytest.mark.parametrize(
    ("hours", "threshold", "expected_message"), [((9, 12), -5, "found in 0 of 9 frames"), ((9, 9), 9, "No photos")]
)
def test_calibrate_names_what_is_missing(tmp_path, hours, threshold, expected_message):
    write_day(tmp_path, LENS, timedelta(0), hours, threshold)
    with pytest.raises(InputError, match=expected_message):
        calibrate(tmp_path, latitude=LOCATION[0], longitude=LOCATION[1])


@pytest.mark.parametrize(("center", "radius"), [((175, 112), 104), ((160, 120), 150), ((100, 130), 70)])
def test_find_image_circle_fits_whole_and_cropped_circles(center, radius):
    circle = find_image_circle(render_cloud_layer(Fisheye(center=center, radius=radius), SIZE)[0], SIZE)
    assert (circle.center_x, circle.center_y, circle.radius) == pytest.approx((*center, radius), abs=1)


def test_find_image_circle_finds_none_in_an_ordinary_photo(scene):
    assert find_image_circle(scene.rgb, (640, 400)) is None


def test_analyze_sequence_finds_the_circle_of_a_fisheye():
    lens = Fisheye(center=(250, 140), radius=120)
    images = [render_cloud_layer(lens, (400, 300), 0.4 * index)[0] for index in range(2)]
    _, sky = skygauge.analyze_sequence(images, interval=60, lens="fisheye", cloud_height=1500)
    assert (sky.wind_from, sky.wind_speed_m_s) == (pytest.approx(250, abs=2), pytest.approx(10, rel=0.05))
