import numpy as np
import pytest
from PIL import Image

from skygauge.augmentation.foregrounds import add_distant_hills, add_towers
from skygauge.augmentation.optical_effects import add_horizon_haze, add_streaks, add_sun_glare
from skygauge.augmentation.sample_pool import SamplePool, TrainingSample
from skygauge.augmentation.targets import (
    CLOUD_WEIGHT,
    CLOUDY,
    SKY,
    convert_example_to_target,
    convert_labels_to_target,
    create_sky_target,
)
from skygauge.augmentation.thin_occluders import add_thin_occluders
from skygauge.datasets.index import read_dataset
from tests.synthetic.photos import render_test_scene


@pytest.mark.parametrize("seed", range(8))
def test_add_distant_hills_and_add_towers_relabel_only_covered_pixels(seed):
    rng, scene = np.random.default_rng(seed), render_test_scene((160, 96), 0.0)
    sky = TrainingSample(
        np.full((96, 160, 3), 200, np.uint8), create_sky_target(np.zeros((96, 160), np.float32)), "day"
    )
    with_hills = add_distant_hills(sky, 0.7, rng)
    darker = with_hills.rgb.min(axis=2) < 195
    assert 0.1 < darker.mean() < 0.9
    assert (darker != (with_hills.target[..., SKY] == 0)).mean() < 0.02

    image, before = (
        TrainingSample(scene.rgb, convert_labels_to_target(scene.labels)),
        (scene.labels > 0).astype(np.float32),
    )
    after, ground = add_towers(image, before, scene.rgb.astype(np.float32), rng)
    assert (after <= before).all()
    assert after.sum() < before.sum()
    assert np.allclose(ground[after == before], scene.rgb[after == before], atol=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_add_sun_glare_peaks_in_sky_and_add_horizon_haze_stays_near_horizon(seed):
    rng, labels = np.random.default_rng(seed), np.repeat([1, 0], 48)[:, None].repeat(160, axis=1)
    scene = TrainingSample(np.full((96, 160, 3), (20, 60, 130), np.uint8), convert_labels_to_target(labels), "day")
    glare = add_sun_glare(scene, rng).rgb.astype(int) - scene.rgb
    assert glare.min() >= 0
    assert glare[:48].sum(axis=2).max() == glare.sum(axis=2).max() > 200
    haze = np.abs(add_horizon_haze(scene, 0.5, rng).rgb.astype(int) - scene.rgb).max(axis=(1, 2))
    assert haze[47] > 15
    assert haze[:4].max() <= 1
    assert not haze[48:].any()


@pytest.mark.parametrize("seed", range(6))
def test_add_streaks_keeps_sky_labels_and_drops_occluded_cloud_labels(seed):
    scene = render_test_scene((160, 96), 0.5)
    before = TrainingSample(scene.rgb, convert_labels_to_target(scene.labels), "day")
    after = add_streaks(before, np.random.default_rng(seed))
    assert np.array_equal(after.target[..., :CLOUDY], before.target[..., :CLOUDY])
    change = np.abs(after.rgb.astype(int) - before.rgb).max(axis=2)
    hidden, kept = ((scene.labels > 0) & (after.target[..., CLOUD_WEIGHT] == weight) for weight in (0, 255))
    assert change[hidden].mean() > 1.5 * change[kept].mean()


@pytest.mark.parametrize("seed", range(10))
def test_add_thin_occluders_keeps_gaps_as_sky(seed):
    sky = TrainingSample(
        np.full((128, 192, 3), 140, np.uint8), create_sky_target(np.zeros((128, 192), np.float32)), "day"
    )
    after = add_thin_occluders(sky, np.random.default_rng(seed))
    touched, ground = (after.rgb != sky.rgb).any(axis=2), after.target[..., SKY] == 0
    assert touched.sum() > 100
    assert not (ground & ~touched).any()
    assert ground.sum() < 0.5 * touched.sum()


def test_complete_fisheye_target_extends_only_single_class_to_horizon(tmp_path):
    radius = np.hypot(*np.mgrid[-32:32, -32:32])
    Image.fromarray(np.where(radius < 30, 150, 0).astype(np.uint8)).save(tmp_path / "sky.png")
    polygons = {"clear": (radius < 15, 1), "mixed": (radius < 15, 1 + (radius < 8)), "wide": (radius < 28, 2)}
    polygons["untold"] = radius < 15, 4
    for name, (inside, label) in polygons.items():
        Image.fromarray(np.where(inside, label, 255).astype(np.uint8)).save(tmp_path / f"{name}.png")
    rows = [f"{index}.png,{name}.png" for index, name in enumerate([*polygons] * 7)]
    for index in range(len(rows)):
        (tmp_path / f"{index}.png").write_bytes((tmp_path / "sky.png").read_bytes())
    (tmp_path / "index.csv").write_text("\n".join(["image,label", *rows]))
    pool, rng = SamplePool(read_dataset(tmp_path), 64 * 64, convert_example_to_target), np.random.default_rng(0)
    targets = [pool.pick("fisheye", rng).target for _ in range(30)]
    # What each kind of frame says of cloud at its middle, on the way out, and near the horizon.
    observed = {tuple(tuple(target[32, x, [CLOUDY, CLOUD_WEIGHT]] > 0) for x in (32, 44, 56)) for target in targets}
    clear, cloud, nothing = (False, True), (True, True), (False, False)
    assert observed == {(clear, clear, clear), (cloud, clear, nothing), (cloud, cloud, cloud), (nothing,) * 3}
    assert not any(target[0, 0, SKY] or target[0, 0, CLOUD_WEIGHT] for target in targets)
