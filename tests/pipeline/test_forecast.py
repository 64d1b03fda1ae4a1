from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import skygauge
from skygauge.camera.forecast_blend import ForecastBlend
from skygauge.camera.lens import Fisheye, compute_ray_grid, direction
from skygauge.camera.sun import compute_sun_position
from skygauge.camera.sun_disc import find_sun_disc
from tests.synthetic.cloud_layer import render_cloud_layer

SIZE = (320, 320)
LENS = Fisheye(north=20)
LOCATION = (46.5, 6.6)
START = datetime(2025, 6, 21, 10, tzinfo=UTC)
CAMERA = {"lens": LENS, "latitude": LOCATION[0], "longitude": LOCATION[1]}
HEIGHTS_PER_MINUTE = 0.2  # 5 m/s at 1,500 m


def render_minute(minute, threshold=0.0):
    """Return the image, the true cloud opacity and the sun's pixel."""
    sun = direction(*compute_sun_position(START + timedelta(minutes=minute), LOCATION))
    rgb, opacity = render_cloud_layer(LENS, SIZE, HEIGHTS_PER_MINUTE * minute, threshold=threshold, sun=sun)
    return rgb, opacity, LENS.project_directions(sun, SIZE)[:2]


@pytest.fixture(scope="module")
def drifting_sky():
    scenes = [render_minute(minute) for minute in range(24)]
    images = [rgb for rgb, _, _ in scenes]
    return scenes, list(
        skygauge.analyze_sequence(images, interval=60, start_time=START, camera=CAMERA, forecast=[1, 3])
    )


def compute_mean_squared_error(predicted, observed):
    return np.nanmean((np.array(predicted) - np.array(observed)) ** 2)


def test_analyze_sequence_locates_the_sun_and_its_occlusion(drifting_sky):
    scenes, results = drifting_sky
    assert np.array([(sky.sun_x, sky.sun_y) for sky in results]) == pytest.approx(
        np.array([xy for *_, xy in scenes]), abs=0.5
    )
    expected = np.array([opacity[int(y), int(x)] for _, opacity, (x, y) in scenes])
    actual = np.array([sky.sun_occlusion for sky in results])
    assert actual[expected == 0].mean() < 0.1
    assert actual[expected == 1].mean() > 0.85


@pytest.mark.parametrize("field", ["sun_occlusion", "cloud_cover"])
def test_forecast_beats_persistence_for_drifting_clouds(drifting_sky, field):
    first, *results = drifting_sky[1]
    assert first.forecast is None
    assert [item["lead_min"] for item in results[0].forecast] == [1, 3]
    observed = [getattr(sky, field) for sky in results]
    error = compute_mean_squared_error([sky.forecast[1][field] for sky in results[:-3]], observed[3:])
    assert error < 0.6 * compute_mean_squared_error(observed[:-3], observed[3:])


def test_nowcast_maps_show_the_future_clouds_and_their_motion(drifting_sky):
    scenes, results = drifting_sky
    nowcast = results[5].nowcast
    rows, columns = nowcast.cloud_probability[3].shape
    sample = np.ix_(*((np.arange(count) * 320 + 160) // count for count in (rows, columns)))
    is_high = compute_ray_grid(LENS, SIZE, (columns, rows)).directions[..., 2] > 0.5
    now, future = (scenes[minute][1][sample][is_high] > 0.2 for minute in (5, 8))
    error = compute_mean_squared_error(nowcast.cloud_probability[3][is_high], future)
    assert error < 0.5 * np.mean(now != future)
    assert np.isnan(nowcast.cloud_probability[3][0, 0])
    # At the zenith one cloud height is one radian. Toward 70°, with east anticlockwise from north at 20°, is at -50°.
    speed_px_s = HEIGHTS_PER_MINUTE / 60 * 160 / (np.pi / 2)
    expected = speed_px_s * np.array([np.sin(np.radians(-50)), -np.cos(np.radians(-50))])
    assert nowcast.velocity[rows // 2, columns // 2] == pytest.approx(expected, rel=0.05)


def test_overlay_marks_the_sun_and_the_path_of_the_arriving_clouds(drifting_sky):
    sky = drifting_sky[1][5]
    overlay = sky.overlay(pixels=160 * 160)
    is_yellow = (overlay[..., 0] > 200) & (overlay[..., 1] > 200) & (overlay[..., 2] < 60)
    lead_min, x, y = sky.nowcast.sun_path[-1]
    assert lead_min == 3
    assert is_yellow[int(y / 2), int(x / 2)]
    assert is_yellow[int(sky.sun_y / 2) - 5, int(sky.sun_x / 2)]


def test_analyze_sequence_keeps_the_position_of_a_sun_that_is_hidden():
    (clear, _, position), (overcast, _, _) = render_minute(0, threshold=9), render_minute(0, threshold=-9)
    free, hidden = skygauge.analyze_sequence([clear, overcast], interval=60, lens="fisheye")
    assert (free.sun_x, free.sun_y) == (hidden.sun_x, hidden.sun_y) == pytest.approx(position, abs=1.5)
    assert free.sun_occlusion < 0.1
    assert hidden.sun_occlusion > 0.9
    assert skygauge.analyze(overcast).sun_x is None


def test_analyze_prefers_a_clear_disc_to_a_wrongly_oriented_lens():
    rgb, _, position = render_minute(0, threshold=9)
    sky = skygauge.analyze(rgb, time=START, camera=CAMERA | {"lens": Fisheye(north=140)})
    assert (sky.sun_x, sky.sun_y) == pytest.approx(position, abs=1.5)
    assert "orientation" in sky.message


@pytest.mark.parametrize(("elongation", "expected"), [(1.0, (150.5, 100.5)), (1.6, None)], ids=["sun", "cloud"])
def test_find_sun_disc_accepts_only_a_circle_without_an_aureole(elongation, expected):
    rgb = np.full((200, 300, 3), (70, 120, 200), np.uint8)
    rows, columns = np.ogrid[-100:100, -150:150]
    rgb[np.hypot(rows, columns / elongation) < 10] = 255
    disc = find_sun_disc(rgb, np.ones((200, 300), bool))
    assert (disc and (disc.x, disc.y)) == expected


def test_forecast_blend_learns_the_mixture_that_generates_the_observations():
    forecasts = np.random.default_rng(0).random((120, 3))
    blend = ForecastBlend(60, (0, 0, 1), prior_strength=0.01)
    for index in range(1, 120):
        blend.verify(60.0 * index, forecasts[index - 1] @ (0.7, 0.3, 0), step_s=60)
        blend.combine(60.0 * index, forecasts[index])
    assert blend.weights == pytest.approx((0.7, 0.3, 0), abs=0.01)


@pytest.mark.parametrize(("threshold", "expected"), [(9, 0), (-9, 1)], ids=["clear", "overcast"])
def test_forecast_of_a_featureless_sky_is_its_present_state(threshold, expected):
    images = [render_minute(minute, threshold)[0] for minute in range(2)]
    _, sky = skygauge.analyze_sequence(images, interval=60, start_time=START, camera=CAMERA, forecast=5)
    assert sky.forecast == [
        {"lead_min": 5, "cloud_cover": sky.cloud_cover, "sun_occlusion": pytest.approx(expected, abs=0.1)}
    ]
