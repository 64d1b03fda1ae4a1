from dataclasses import replace

import cv2
import numpy as np
import pytest

from skygauge.augmentation.lens_obstructions import obscure_lens
from skygauge.augmentation.non_scenes import sample_non_scene
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.sampling import draw_sample
from skygauge.augmentation.sensor_effects import apply_sensor_effects
from skygauge.augmentation.targets import convert_example_to_target, convert_labels_to_target
from skygauge.datasets.index import read_dataset
from tests.synthetic.photos import make_dataset, render_test_scene


def test_draw_sample_is_seeded_and_has_valid_targets(tmp_path):
    pool = SamplePool(read_dataset(make_dataset(tmp_path / "set", 6)), 192 * 128, convert_example_to_target)
    for seed in range(80):
        image, again = (draw_sample(pool, (96, 64), np.random.default_rng(seed)) for _ in range(2))
        assert image.rgb.shape == (64, 96, 3)
        assert np.array_equal(image.rgb, again.rgb)
        assert (image.target[..., ::2].astype(int) <= image.target[..., 1::2] + 1.0).all()


def test_draw_sample_keeps_okta_label_only_on_whole_frames(tmp_path):
    rows = read_dataset(make_dataset(tmp_path / "set", 3))
    rows = [replace(row, oktas=4, camera="roof", genus="Cu") for row in rows] + [replace(rows[0], lens="fisheye")]
    pool = SamplePool(rows, 192 * 128, convert_example_to_target)
    landscape, portrait = (
        [draw_sample(pool, size, np.random.default_rng(seed)) for seed in range(60)] for size in ((96, 64), (64, 96))
    )
    assert {sample.oktas for sample in landscape} == {None, 4}
    assert {sample.oktas for sample in portrait} == {None}
    assert {sample.genus for sample in landscape} == {"", "Cu"}


def test_apply_sensor_effects_keeps_cloud_labels_of_monochrome_clear_day():
    scene = render_test_scene((96, 64), 0.0)
    sample = TrainingSample(scene.rgb, convert_labels_to_target(scene.labels), "day")
    results = [apply_sensor_effects(sample, np.random.default_rng(seed)) for seed in range(100)]
    assert any(not np.ptp(result.rgb, axis=2).any() for result in results)
    assert all(np.array_equal(result.target, sample.target) for result in results)


def test_sample_non_scene_is_unusable_and_has_no_sky():
    for seed in range(30):
        sample = sample_non_scene((96, 64), np.random.default_rng(seed))
        assert (sample.rgb.shape, sample.rgb.dtype, sample.is_unusable) == ((64, 96, 3), np.uint8, True)
        assert (sample.target == (0, 255, 0, 0)).all()


@pytest.mark.parametrize("seed", range(8))
def test_obscure_lens_removes_scene_detail(seed):
    checkerboard = (np.indices((24, 32)).sum(axis=0) % 2 * 200).astype(np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    obscured = obscure_lens(cv2.cvtColor(checkerboard, cv2.COLOR_GRAY2RGB), np.random.default_rng(seed))
    assert abs(np.cov(checkerboard.ravel(), obscured[..., 1].ravel())[0, 1]) < 0.05 * checkerboard.var()
