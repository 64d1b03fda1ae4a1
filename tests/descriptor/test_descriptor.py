import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import skygauge
from skygauge.camera.descriptor import pool_sky_features
from skygauge.camera.segmentation import SkyMaps
from skygauge.core.errors import UsageError
from skygauge.datasets.index import Sample, read_dataset
from skygauge.descriptor.contrastive_views import generate_example_pairs
from skygauge.descriptor.training import format_data_identity, train_head
from skygauge.models.loading import load_model
from skygauge.training.recipes import TrainerConfig, get_recipe
from tests.synthetic.photos import DATA_DIRECTORY, make_dataset, render_test_scene

SMALL_MODEL = DATA_DIRECTORY / "tuned-0.4.0"


def test_format_data_identity_keeps_the_stored_text():
    sample = Sample(image=Path("a.jpg"), group="a", condition="clear", split="train", dataset="set", where="line 2")
    expected = (  # as release 0.4.0 hashed it
        f"abc[Sample(image={Path('a.jpg')!r}, label=None, soft_label=None, group='a', light='', condition='clear', "
        "time='', split='train', labelled_by='', dataset='set', where='', split_given=False)]"
    )
    assert format_data_identity("abc", [sample], {"crop": [640, 360]}) == expected
    assert format_data_identity("abc", [sample], {"stride": 4}) == f"{expected}stride=4"


@pytest.mark.parametrize("stride", [2, 4])
def test_pool_sky_features_measures_only_the_sky(stride):
    sky = np.zeros((64, 96), bool)
    sky[:32] = True
    rgb = np.where(sky[..., None], np.uint8([96, 146, 196]), np.uint8([20, 90, 10]))
    cloud_logits = np.tile(np.where(np.arange(96) < 24, 5, -5).astype(np.float32), (64, 1))
    features = np.where(sky[::8, ::8], np.float32(3), np.float32(100))[None]
    pooled = pool_sky_features(SkyMaps(rgb, sky.astype(np.float32), cloud_logits, "day", (features,)), sky, stride)
    assert pooled[:2] == pytest.approx([3, 0], abs=0.01)
    assert pooled[2:5] == pytest.approx(np.array([100, 150, 200]) / 255)
    assert pooled[-12:-9] == pytest.approx([0.25] * 3)


def test_train_head_learns_new_labels_and_keeps_the_descriptor(tmp_path):
    inverted = {"clear": "overcast", "partial": "partial", "overcast": "clear"}
    samples = read_dataset(make_dataset(tmp_path / "set", size=(96, 64)))
    samples = [replace(sample, condition=inverted[sample.condition]) for sample in samples]
    recipe = get_recipe("head", "paper", epochs=1, batch_size=8, learning_rate=0.03)
    card = train_head(samples, recipe, TrainerConfig(), tmp_path / "model", start=SMALL_MODEL)
    assert card.recipe["head"]["learning_rate"] == 0.03
    assert card.scores["descriptor"]["train"]["accuracy"] == 1
    assert load_model(tmp_path / "model", "sky").descriptor_space == load_model(SMALL_MODEL, "sky").descriptor_space
    rgb = render_test_scene((96, 64), 0.0).rgb
    before, after = (skygauge.analyze(rgb, model=model) for model in (SMALL_MODEL, tmp_path / "model"))
    assert after.descriptor == before.descriptor
    assert (before.descriptor_condition, after.descriptor_condition) == ("clear", "overcast")


def test_train_head_does_not_replace_a_foreign_card(tmp_path):
    (tmp_path / "card.json").write_text(json.dumps({"name": "mine"}))
    with pytest.raises(UsageError, match=r"card\.json"):
        train_head([], get_recipe("head", "fast"), TrainerConfig(), tmp_path, start=SMALL_MODEL)


def test_generate_example_pairs_removes_the_ground_and_augments(tmp_path):
    [sample] = read_dataset(make_dataset(tmp_path / "set", 1, size=(96, 64)))
    labels = np.array(Image.open(sample.label))
    Image.fromarray(np.where((labels > 0)[..., None], np.uint8([90, 140, 220]), np.uint8([200, 0, 0]))).save(
        sample.image
    )
    [row] = generate_example_pairs(load_model(SMALL_MODEL, "sky"), [sample])
    original, crop, first, second = row.values()
    assert crop.shape == first.shape == second.shape == (360, 640, 3)
    assert np.mean(original[..., 2] < 100) > 0.2
    assert np.mean(crop[..., 2] < 100) == 0
    assert not np.array_equal(first, second)


def test_data_pairs_writes_a_figure(cli, tmp_path):
    outcome = cli("data", "pairs", make_dataset(tmp_path / "set", 3), "--count", 2, "--model", SMALL_MODEL)
    assert "2 pairs" in outcome.err
    with Image.open("pairs.png") as image:
        assert image.width > 1000
