import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import skygauge
from skygauge.augmentation.sample_pool import TrainingSample
from skygauge.augmentation.targets import CLOUD_WEIGHT, CLOUDY, SKY, convert_example_to_target
from skygauge.datasets.index import read_dataset
from skygauge.datasets.labels import read_example
from skygauge.media.resize import resize_image
from skygauge.models.loading import load_model
from skygauge.models.preprocess import preprocess_image
from skygauge.segmentation.fine_tuning import FineTuningTargets
from skygauge.segmentation.network import create_network
from skygauge.segmentation.packaging import inherit_architecture
from skygauge.segmentation.training import fit_sky
from skygauge.training.export import load_weights
from skygauge.training.recipes import TrainerConfig, get_recipe
from tests.synthetic.photos import make_dataset, render_test_scene

SHORT_RUN_OPTIONS = ["--epochs", 1, "--epoch-size", 4, "--batch-size", 2]


@pytest.fixture(scope="module")
def shipped():
    recipe = inherit_architecture(get_recipe("sky", "tune"), model := load_model(None, "sky"))
    load_weights(network := create_network(recipe).eval(), model, "sky.safetensors")
    return model, network, recipe


def test_load_weights_matches_shipped_onnx(scene, shipped):
    model, network, _ = shipped
    rgb = preprocess_image(scene.rgb, model.card.input["pixels"])[None]
    assert (
        np.abs(network(torch.from_numpy(rgb)).logits.detach().numpy() - model.run("sky", rgb=rgb)["logits"]).max()
        < 0.01
    )


def render_patterned_sky(cover, seed):
    """A monochrome camera whose clear sky has a fixed pattern, which the shipped model takes for cloud."""
    scene = render_test_scene((192, 128), cover, seed=seed)
    gray = scene.rgb.mean(axis=2, keepdims=True)
    pattern = 25 * np.outer(np.sin(np.arange(128) / 5), np.sin(np.arange(192) / 9))
    gray[scene.labels == 1, 0] += pattern[scene.labels == 1]
    return gray.clip(0, 255).astype(np.uint8).repeat(3, axis=2)


def test_train_adapts_to_camera_from_condition_directories(cli, monkeypatch):
    for index in range(8):
        (directory := Path("frames", ("Clear", "overcast")[index % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(render_patterned_sky(float(index % 2), index)).save(directory / f"{index}.png")
    monkeypatch.setenv("WANDB_MODE", "offline")
    cli(
        "train",
        "frames",
        "--out",
        "mine",
        "--epochs",
        1,
        "--epoch-size",
        96,
        "--batch-size",
        4,
        "--learning-rate",
        0.002,
        "--wandb",
        "--run-name",
        "roof",
    )
    before, after = (
        [skygauge.analyze(render_patterned_sky(cover, 20), model=model) for cover in (0.0, 1.0)]
        for model in (None, "mine")
    )
    assert after[0].cloud_cover < before[0].cloud_cover - 0.3
    assert after[1].cloud_cover > 0.8
    assert after[0].model.startswith("mine@")
    assert after[0].descriptor
    assert list(Path("mine/runs").glob("roof-*/wandb/offline-run-*"))
    assert any(row["val_loss"] for row in csv.DictReader(next(Path("mine/runs").rglob("metrics.csv")).open()))


def test_apply_self_distillation_keeps_labels_only_where_base_model_errs(tmp_path, shipped):
    (_, network, recipe), rows = shipped, read_dataset(make_dataset(tmp_path / "set", 9))
    rows = [replace(row, split="train") for row in rows]

    def image(row):
        example = read_example(row)
        rgb = preprocess_image(example.frame.rgb, recipe.pixels)
        return TrainingSample(rgb, resize_image(convert_example_to_target(example), rgb.shape[1::-1]))

    tuning, partial_sample = FineTuningTargets(network, rows, recipe, None), image(rows[1])
    assert not tuning.uses_cloud_labels
    target, sky = (
        tuning.apply_self_distillation(partial_sample, is_real=True).target,
        partial_sample.target[..., CLOUD_WEIGHT] == 255,
    )
    assert np.array_equal(target[..., [SKY, CLOUD_WEIGHT]], partial_sample.target[..., [SKY, CLOUD_WEIGHT]])
    own = skygauge.analyze(partial_sample.rgb).labels == 2
    distilled_error, labelled = (
        ((planes[..., CLOUDY] > 127) != own)[sky].mean() for planes in (target, partial_sample.target)
    )
    assert distilled_error < 0.5 * labelled
    val_example = read_example(replace(rows[1], split="val"))
    assert np.array_equal(tuning.create_target(val_example), convert_example_to_target(val_example))

    mislabelled_row = replace(rows[0], label=rows[2].label, condition="overcast")  # a clear sky
    mislabelled_sample = image(mislabelled_row)
    assert np.array_equal(
        tuning.apply_self_distillation(mislabelled_sample, is_real=True).target, mislabelled_sample.target
    )
    assert (
        tuning.apply_self_distillation(mislabelled_sample, is_real=False).target[..., CLOUDY].mean()
        < 0.1 * mislabelled_sample.target[..., CLOUDY].mean()
    )
    tuning = FineTuningTargets(network, [*rows, *[mislabelled_row] * 3], recipe, None)
    assert np.array_equal(tuning.apply_self_distillation(partial_sample, is_real=True).target, partial_sample.target)


@pytest.mark.parametrize("recipe", ["fast", "accurate", "paper"])
def test_train_writes_loadable_model(cli, tmp_path, recipe, scene):
    make_dataset(tmp_path / "set", 5)
    cli(
        "train",
        "set",
        "--out",
        "model",
        "--recipe",
        recipe,
        "--no-pretrained",
        "--pixels",
        64 * 96,
        "--decoder-dropout",
        0.1,
        "--top-k",
        1,
        *SHORT_RUN_OPTIONS,
    )
    card = json.loads(Path("model/card.json").read_text())
    assert (card["recipe"]["name"], card["recipe"]["decoder_dropout"], card["training_data"][0]["rows"]) == (
        recipe,
        0.1,
        3,
    )
    assert skygauge.analyze(scene.rgb, model="model").labels.shape == scene.labels.shape


def test_fit_sky_freezes_stem_and_uses_full_area_in_calm_epochs(tmp_path):
    recipe = get_recipe("sky", "fine-more", pixels=128 * 128, epochs=2, calm_epochs=1, epoch_size=2, batch_size=2)
    network, seen = create_network(recipe), []
    before = {name: value.clone() for name, value in network.named_parameters()}
    network.register_forward_pre_hook(lambda net, inputs: seen.append(inputs[0].shape[1:3]) if net.training else None)
    fit_sky(network, read_dataset(make_dataset(tmp_path / "set", 5)), recipe, TrainerConfig(), tmp_path / "out")
    assert [rows * columns for rows, columns in seen] == pytest.approx([128 * 128 * 2 / 3, 128 * 128], rel=0.15)
    assert seen[0][0] > seen[0][1]  # the first batch is in portrait format
    kept = {name for name, value in network.encoder.named_parameters() if value.equal(before[f"encoder.{name}"])}
    assert {"conv_stem.weight", "blocks.0.1.conv.weight"} <= kept
    assert "blocks.1.0.conv.weight" not in kept


@pytest.mark.parametrize(
    "options",
    [
        ["fast", "--epochs", 3, "--epoch-size", 256, "--batch-size", 16],
        ["paper", "--no-pretrained", "--no-normalize", "--pixels", 64 * 72, *SHORT_RUN_OPTIONS],
    ],
)
def test_train_descriptor_writes_unit_vectors_and_head_scores(cli, tmp_path, options, scene):
    make_dataset(tmp_path / "set")
    assert (
        "precision"
        in cli("train", "set", "--out", "model", "--task", "descriptor", "--head-epochs", 2, "--recipe", *options).out
    )
    assert set(json.loads(Path("model/card.json").read_text())["scores"]["descriptor"]) == {"train", "val", "test"}
    trained, shipped = skygauge.analyze(scene.rgb, model="model"), skygauge.analyze(scene.rgb)
    assert np.linalg.norm(trained.descriptor) == pytest.approx(1, abs=1e-4)
    assert trained.descriptor != shipped.descriptor
    assert trained.cloud_cover == shipped.cloud_cover


def test_generate_pseudo_labels_keeps_lowest_entropy_and_exports_highest(cli, tmp_path):
    directory = make_dataset(tmp_path / "set", 10)
    cli("data", "pseudo-label", directory, "--out", "pseudo", "--keep", 0.5, "--hardest", 2, "--passes", 3)
    rows = read_dataset(Path("pseudo"))
    assert 2 <= len(rows) <= 4
    for row in rows:
        assert (row.labelled_by, row.split) == ("model", "train")
        assert (
            np.mean(read_example(row).labels == np.array(Image.open(directory / f"{row.image.stem}-label.png"))) > 0.85
        )
    hardest = list(csv.DictReader(Path("pseudo/to-label/entropy.csv").read_text().splitlines()))
    assert float(hardest[0]["entropy"]) >= float(hardest[1]["entropy"])
    cli("data", "folders", "pseudo/to-label/images", "pseudo/to-label/masks", "--out", "corrected")
