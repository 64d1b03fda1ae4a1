from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skygauge.patches.dataset import load_patches
from skygauge.patches.training import compute_fold_indices
from tests.synthetic.photos import DATA_DIRECTORY, make_dataset, render_test_scene
from tests.synthetic.videos import make_translating_frames, write_video

PATCH_FILE = DATA_DIRECTORY / "patches-0.4.0.npz"


@pytest.fixture
def masked_directory(tmp_path):
    """Photos in APEX's layout, by day and in twilight."""
    directory = tmp_path / "masked"
    directory.mkdir()
    for index in range(10):
        light, prefix = (("day", "day"), ("twilight", "Dimness"))[index % 2]
        scene = render_test_scene((400, 300), 0.45, light, index)
        for label, element in enumerate(("other", "sky", "cloud")):
            rgb = np.where((scene.labels == label)[..., None], scene.rgb, 0)
            Image.fromarray(rgb).save(directory / f"{prefix}-{element}-{index}.jpg", quality=95)
    return directory


def test_train_on_masked_photos_segments_an_unmasked_photo(cli, masked_directory):
    # A label map that is constant within patches cannot follow smaller clouds: on these scenes, even the true majority
    # label of each 16-pixel patch is right for only 0.8 of the pixels. Hence patches of 8 pixels.
    options = ["--patch-size", 8, "--blur", 3, "--per-photo", 100, "--max-iter", 40, "--folds", 0]
    trained = cli("patches", "train", masked_directory, "--out", "model", *options, "--json")
    assert "night-sky has no training samples" in trained.err
    assert trained.lines[0]["test"]["three_class_accuracy"] > 0.7
    assert {path.name for path in Path("model").iterdir()} == {"card.json", "patches.onnx"}
    scene = render_test_scene((405, 310), 0.45, "day", 2)
    Image.fromarray(scene.rgb).save("new.png")
    outputs = ["--masks", "m", "--overlays", "o", "--colors", "blue,white,#ff0000"]
    predicted = cli("patches", "predict", "new.png", "--model", "model", *outputs, "--json", "--timings")
    assert np.shape(predicted.lines[0]["classes"]) == (39, 51)
    assert np.mean(np.array(Image.open("m/new.png")) == scene.labels) > 0.75
    expected_color = (scene.rgb[-3, -3] + np.array([255, 0, 0])) / 2
    assert np.array(Image.open("o/new.jpg"))[-3, -3] == pytest.approx(expected_color, abs=15)
    assert "features" in predicted.err


def test_train_search_reports_fold_scores(cli):
    options = ["--max-iter", 3, "--search", 1, "--features", "published"]
    [scores] = cli("patches", "train", PATCH_FILE, "--out", "model", *options, "--folds", 2, "--json").lines
    assert len(scores["folds"]) == 2
    assert scores["folds_macro_f1"] == pytest.approx(np.mean(scores["folds"]), abs=1e-3)
    assert "--folds" in cli("patches", "train", PATCH_FILE, "--out", "model", *options, "--folds", 0, status=2).err


def test_cut_keeps_dark_night_patches_and_drops_masked_ones(cli, tmp_path):
    night = np.random.default_rng(0).integers(0, 3, (128, 256, 3), np.uint8)
    night[:, 150:] = 0
    (tmp_path / "in").mkdir()
    for name in ("night-sky-1.png", "holiday.png"):
        Image.fromarray(night).save(tmp_path / "in" / name)
    Image.fromarray(night[:30]).save(tmp_path / "in" / "day-sky-2.png")
    outcome = cli("patches", "cut", "in", "--out", "p.npz", "--images", "cuts", status=1)
    assert load_patches(Path("p.npz")).classes.tolist() == [3] * 4
    assert len(list(Path("cuts").rglob("night-sky-1-*.png"))) == 4
    assert "holiday.png has no class in its name" in outcome.err
    assert "day-sky-2.png: The image is 256x30, smaller than one patch" in outcome.err


def test_cut_replaces_only_its_own_outputs(cli, tmp_path):
    command = ["patches", "cut", make_dataset(tmp_path / "set", 1), "--images", "cuts", "--out"]
    cli(*command, "p.npz")
    cli(*command, "p.npz", "--patch-size", 48)
    np.savez("mine.npz", values=[1, 2])
    assert "mine.npz" in cli(*command, "mine.npz", status=2).err
    assert np.load("mine.npz").files == ["values"]
    foreign_path = next(Path("cuts").rglob("*-0.png"))
    Image.new("RGB", (5, 5)).save(foreign_path)
    assert foreign_path.name in cli(*command, "p.npz", status=1).err
    assert Image.open(foreign_path).size == (5, 5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("card.json", "{}"),
        ("patches.onnx", "mine"),
        ("card.json", (DATA_DIRECTORY / "tuned-0.4.0/card.json").read_text()),
    ],
    ids=["foreign card", "foreign network", "sky model"],
)
def test_train_does_not_replace_foreign_files(cli, name, content):
    Path(name).write_text(content)
    cli("patches", "train", PATCH_FILE, "--out", ".", status=2)
    assert [path.read_text() for path in Path().iterdir()] == [content]


def test_compute_fold_indices_keeps_each_photo_in_one_fold():
    patches = load_patches(PATCH_FILE)
    folds = compute_fold_indices(patches, 5)
    assert len(folds) == 5
    assert not any(set(patches.groups[train]) & set(patches.groups[validation]) for train, validation in folds)


def test_predict_downscales_photos_and_reads_videos(cli, tmp_path, scene):
    Image.fromarray(scene.rgb).resize((2560, 1600)).save("large.jpg")
    Image.fromarray(scene.rgb).save("small.jpg")
    write_video(tmp_path / "z.mp4", make_translating_frames(1, 0, 11))
    large, small, *frames = cli("patches", "predict", ".", "--json", "--every", 1, "--overlays", "o").lines
    assert np.shape(large["classes"]) == np.shape(small["classes"])
    assert large["sky_fraction"] == pytest.approx((scene.labels > 0).mean(), abs=0.12)
    assert [record["frame"] for record in frames] == [0, 10]
    assert Image.open("o/large.jpg").size == (2560, 1600)


def test_predict_ignores_transparent_pixels(cli):
    rgb = render_test_scene((640, 400), 1.0, seed=2).rgb
    alpha = np.full((400, 640), 255, np.uint8)
    alpha[:, 256:] = 0
    Image.fromarray(np.dstack([rgb, alpha])).save("a.png")
    Image.fromarray(np.dstack([rgb, np.zeros_like(alpha)])).save("b.png")
    partial, empty = cli("patches", "predict", "a.png", "b.png", "--json", "--masks", "m").lines
    assert (partial["status"], partial["light"], partial["condition"]) == ("ok", "day", "overcast")
    assert not np.array(Image.open("m/a.png"))[:, 257:].any()
    assert (empty["status"], empty["cloud_cover"]) == ("no_sky", None)


def test_predict_tests_darkness_inside_the_mask_as_analyze_does(cli, scene):
    is_left = np.broadcast_to(np.arange(640) < 320, (400, 640))
    Image.fromarray(np.where(is_left[..., None], 2, scene.rgb).astype(np.uint8)).save("half.png")
    Image.fromarray(is_left).save("mask.png")
    for command in (["patches", "predict"], ["analyze"]):
        assert cli(*command, "half.png", "--mask", "mask.png", "--json").lines[0]["status"] == "too_dark"


def test_predict_draws_the_same_overlay_with_a_full_mask(cli, photo):
    Image.new("1", (640, 400), 1).save("mask.png")
    cli("patches", "predict", photo, "--overlays", "plain")
    cli("patches", "predict", photo, "--overlays", "masked", "--mask", "mask.png")
    assert np.array_equal(Image.open("plain/sky.jpg"), Image.open("masked/sky.jpg"))


def test_evaluate_scores_both_methods_on_the_same_patches(cli, tmp_path):
    rows = cli("patches", "evaluate", make_dataset(tmp_path / "set", 5, size=(384, 256)), "--json").lines
    assert {row["method"] for row in rows} == {"patches", "network"}
    assert len({row["samples"] for row in rows}) == 1
    assert rows[1]["three_class_accuracy"] > 0.9
