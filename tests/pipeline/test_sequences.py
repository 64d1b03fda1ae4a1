import cv2
import numpy as np
import pytest
from PIL import Image

import skygauge
from skygauge.camera.lens import Equirectangular, Fisheye, Pinhole
from skygauge.core.record import Record
from skygauge.pipeline.mean_flow import compute_mean_flow
from tests.synthetic.cloud_layer import render_cloud_layer
from tests.synthetic.videos import make_cloud_field, make_landscape, make_translating_frames, translate_sky, write_video

SIZE = (480, 270)


def compute_angle_error(actual, expected):
    return abs((actual - expected + 180) % 360 - 180)


def analyze_as_video(tmp_path, frames, **options):
    return list(skygauge.analyze_sequence(write_video(tmp_path / "a.mp4", frames), **options))


@pytest.mark.parametrize(("speed", "bearing"), [(1, 20), (4, 115), (15, 250), (70, 310)])
def test_analyze_sequence_measures_motion_with_default_options(tmp_path, speed, bearing):
    # At 1 px/s the codec freezes faint texture for several frames, so the lag must be 6 s and the tolerance is 5°.
    first, *_, last = analyze_as_video(tmp_path, make_translating_frames(speed / 10, bearing, 32 if speed > 1 else 62))
    assert first.motion_px_s is None
    assert last.motion_px_s == pytest.approx(speed, rel=0.1)
    assert compute_angle_error(last.motion_direction, bearing) < (3 if speed > 1 else 5)
    assert last.motion_confidence > 0.6


def add_disturbances(frames):
    """Add swaying trees, a car, a clock, the sun and jumps of exposure."""
    for index, frame in enumerate(frames):
        frame[185:] = np.roll(frame[185:], round(3 * np.sin(index)), axis=1)
        frame[240:255, 10 * index : 10 * index + 30] = 230
        frame = cv2.convertScaleAbs(frame, alpha=1 + 0.12 * np.sin(1.7 * index))
        cv2.circle(frame, (380, 60), 14, (255, 255, 255), -1)
        yield cv2.putText(frame, f"2025-06-01 12:00:{index:02}", (8, 22), 0, 0.6, (255, 255, 255), 2)


def test_analyze_sequence_ignores_motion_that_is_not_cloud(tmp_path):
    results = analyze_as_video(tmp_path, add_disturbances(make_translating_frames(0.6, 200, 32)), every=1)
    assert len(results) == 4
    for sky in results[1:]:
        assert sky.motion_px_s == pytest.approx(6, rel=0.12)
        assert compute_angle_error(sky.motion_direction, 200) < 5


@pytest.mark.parametrize("cover", [0.0, 0.5])
def test_analyze_sequence_gives_no_direction_for_a_still_or_featureless_sky(tmp_path, cover):
    frames = translate_sky(make_cloud_field(SIZE, cover=cover), *make_landscape(SIZE), 0, 0, 32)
    results = analyze_as_video(tmp_path, add_disturbances(frames), every=1)
    assert len(results) == 4
    for sky in results[1:]:
        assert sky.motion_direction is None
        assert (sky.motion_px_s or 0) < 0.3
        assert sky.message


def test_analyze_sequence_farneback_is_the_mean_sky_flow_per_three_seconds(tmp_path):
    first, second = make_translating_frames(2, 90, 2)
    for index, frame in enumerate((first, second)):
        Image.fromarray(frame).save(tmp_path / f"{index}.png")
    last = list(skygauge.analyze_sequence(tmp_path, interval=1.5, flow="farneback"))[-1]
    flow = cv2.calcOpticalFlowFarneback(first[..., 1].copy(), second[..., 1].copy(), None, 0.1, 10, 31, 10, 7, 1.2, 0)
    assert last.flow_px_per_step == pytest.approx(2 * np.hypot(*flow[last.labels > 0].T).mean(), rel=0.03)


def test_compute_mean_flow_averages_each_source():
    flows = [("a.mp4", None), ("a.mp4", 1.0), ("b.mp4", 0.5), ("a.mp4", 2.0), ("c.mp4", None)]
    records = [Record(source=source, flow_px_per_step=flow) for source, flow in flows]
    assert compute_mean_flow(records) == {"a.mp4": 1.5, "b.mp4": 0.5}


@pytest.mark.parametrize(
    ("lens", "size", "speed_m_s", "step_s"),
    [
        (Fisheye(), (400, 300), 12, 6),
        (Fisheye(), (400, 300), 10, 60),
        (Fisheye(north=40, mirrored=True), (400, 300), 25, 60),
        (Pinhole(fov=80, heading=130, tilt=32), (400, 300), 12, 6),
        (Pinhole(fov=80, heading=130, tilt=32), (400, 300), 20, 60),
        (Equirectangular(), (720, 180), 20, 60),
    ],
)
def test_analyze_sequence_measures_wind_on_a_flat_layer(lens, size, speed_m_s, step_s):
    frames = [render_cloud_layer(lens, size, speed_m_s * step_s * index / 1500)[0] for index in range(3)]
    _, *results = skygauge.analyze_sequence(frames, interval=step_s, lens=lens, cloud_height=1500)
    assert [sky.wind_from for sky in results] == pytest.approx([250, 250], abs=2)
    assert [sky.wind_speed_m_s for sky in results] == pytest.approx([speed_m_s] * 2, rel=0.05)


def test_analyze_sequence_gives_no_wind_if_the_step_is_too_long():
    frames = [render_cloud_layer(Fisheye(), (400, 300), seed=seed)[0] for seed in range(3)]
    _, *results = skygauge.analyze_sequence(frames, interval=600, lens="fisheye", cloud_height=1500)
    assert [(sky.motion_px_s, sky.wind_from, sky.wind_speed_m_s) for sky in results] == [(None, None, None)] * 2
    assert "step of 600 s" in results[-1].message


def crop_frames(frames, offsets_px):
    """Return the view of a camera that pans right by each of `offsets_px`."""
    return [frame[:, 40 + offset : 40 + offset + SIZE[0]] for frame, offset in zip(frames, offsets_px, strict=True)]


def test_analyze_sequence_gives_no_wind_for_a_panned_still_scene():
    frames = crop_frames(make_translating_frames(0, 0, 4, size=(600, 270)), [0, 3, 6, 9])
    lens = Pinhole(fov=70, heading=180, tilt=15)
    _, *results = skygauge.analyze_sequence(frames, interval=3, lens=lens, cloud_height=1500)
    assert [(sky.motion_direction, sky.wind_from, sky.wind_speed_m_s) for sky in results] == [(None, None, None)] * 3
    assert max(sky.motion_px_s for sky in results) < 0.05


@pytest.mark.parametrize("offsets_px", [[0, 6, 12, 18], [0, 4, -3, 2]], ids=["pan", "shake"])
def test_analyze_sequence_removes_the_motion_of_the_camera(offsets_px):
    frames = crop_frames(make_translating_frames(4, 20, 4, size=(600, 270)), offsets_px)
    _, *results = skygauge.analyze_sequence(frames, interval=1)
    assert [sky.motion_px_s for sky in results] == pytest.approx([4] * 3, rel=0.05)
    assert [sky.motion_direction for sky in results] == pytest.approx([20] * 3, abs=3)


def test_analyze_sequence_withholds_the_bearing_after_a_long_pan():
    frames = crop_frames(make_translating_frames(5, 90, 5, size=(600, 270)), [0, 15, 30, 45, 60])
    results = list(skygauge.analyze_sequence(frames, interval=1, lens=Pinhole(fov=70, heading=180, tilt=30)))
    assert results[1].wind_from is not None
    assert results[-1].wind_from is None
    assert "panned" in results[-1].message


def test_analyze_sequence_keeps_a_fixed_skyline_through_dusk(tmp_path):
    rng = np.random.default_rng(0)
    gains = [1] * 8 + list(np.geomspace(1, 0.09, 12))
    frames = (
        cv2.convertScaleAbs(frame * gain + rng.normal(0, 2, frame.shape))
        for frame, gain in zip(make_translating_frames(3, 90, 20), gains, strict=True)
    )
    skies = np.array([sky.labels > 0 for sky in analyze_as_video(tmp_path, frames, every=0)])
    assert (skies[1:] != skies[:-1]).mean(axis=(1, 2)).max() < 0.002
    assert np.mean(skies[-1] == ~make_landscape(SIZE)[1]) > 0.98


@pytest.mark.parametrize("step_px", [1, 8])
def test_analyze_sequence_follows_the_skyline_of_a_tilting_camera(tmp_path, step_px):
    ground, is_ground = make_landscape((480, 420), horizon=0.6)
    wide = next(translate_sky(make_cloud_field((480, 420)), ground, is_ground, 0, 0, 1))
    results = analyze_as_video(tmp_path, (wide[30 + step_px * index :][:270] for index in range(16)), every=0)
    assert np.mean((results[-1].labels > 0) == ~is_ground[30 + 15 * step_px :][:270]) > 0.97


def test_analyze_sequence_orders_by_time_and_resets_after_a_gap_or_a_new_size(tmp_path):
    frames = list(make_translating_frames(5, 45, 7))
    stamps = ["120000", "120010", "120020", "150000", "150010", "150020", "150030"]
    for index, (frame, stamp) in enumerate(zip(frames, stamps, strict=True)):
        Image.fromarray(frame).resize((960, 540) if index > 4 else SIZE).save(
            tmp_path / f"{9 - index}_20250601_{stamp}.jpg", quality=95
        )
    results = list(skygauge.analyze_sequence(tmp_path))
    assert [sky.offset_s for sky in results] == [0, 10, 20, 10800, 10810, 10820, 10830]
    speeds = np.array([sky.motion_px_s for sky in results], float)
    assert speeds == pytest.approx([np.nan, 0.5, 0.5, np.nan, 0.5, np.nan, 1.0], rel=0.1, nan_ok=True)


def test_analyze_sequence_does_not_take_a_duplicated_frame_for_a_still_sky():
    frames = list(make_translating_frames(10, 90, 5))
    *_, sky = skygauge.analyze_sequence([*frames, frames[-1]], interval=1)
    assert sky.motion_direction == pytest.approx(90, abs=3)
    assert 4 < sky.motion_px_s <= 10


def test_analyze_sequence_measures_wind_from_a_few_small_clouds():
    frames = [render_cloud_layer(Fisheye(), (360, 360), 0.4 * index, seed=3, threshold=1.4)[0] for index in range(3)]
    _, *results = skygauge.analyze_sequence(frames, interval=60, lens="fisheye", cloud_height=1500)
    assert [sky.wind_speed_m_s for sky in results] == pytest.approx([10, 10], rel=0.05)
