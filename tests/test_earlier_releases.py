"""Models, atlases, patch files and descriptors that earlier releases stored still work.

Each file in tests/data was written by the release in its name. The results and atlases are of
`encode_test_jpeg(cover, seed)` for `seed, cover in enumerate(COVERS)`. tuned-0.4.0 is a small network, trained on
rendered scenes and then tuned by 0.4.0; tuned-0.4.0-records.json has 0.4.0's records of the first three photos.
"""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import skygauge
from skygauge.archive.store import open_store
from skygauge.atlas.embedding import load_atlas
from skygauge.atlas.migration import migrate_record
from skygauge.models.loading import load_model
from skygauge.patches.dataset import load_patches
from skygauge.segmentation.network import SkyNetwork
from skygauge.training.recipes import get_recipe
from tests.synthetic.photos import DATA_DIRECTORY, encode_test_jpeg, make_dataset, render_test_scene

SPACES = {"0.1.0": "4a2b0c64e93d", "0.2.0": "2003608e7201", "0.3.0": "bca9d18f0b03", "0.4.0": "30b562a67523"}
RELEASES_BEFORE_0_4 = ["0.1.0", "0.2.0", "0.3.0"]
COVERS = [0.0, 0.5, 1.0] * 4
TUNED_MODEL = DATA_DIRECTORY / "tuned-0.4.0"


@pytest.fixture(params=RELEASES_BEFORE_0_4)
def release(request):
    return request.param


@pytest.fixture
def results_directory(tmp_path, release):
    (tmp_path / "results").mkdir()
    with closing(sqlite3.connect(tmp_path / "results/results.sqlite")) as connection:
        connection.executescript((DATA_DIRECTORY / f"results-{release}.sql").read_text())
    return tmp_path / "results"


@pytest.fixture(scope="module")
def current_descriptors():
    scenes = [render_test_scene((320, 200), cover, seed=seed) for seed, cover in enumerate(COVERS)]
    return np.array([skygauge.analyze(scene.rgb).descriptor for scene in scenes])


def assert_descriptors_match(migrated, current):
    cosines = migrated @ current.T
    assert np.median(np.diag(cosines)) > 0.85
    assert [COVERS[nearest] for nearest in cosines.argmax(axis=1)] == COVERS


def test_migrate_record_approximates_current_descriptors(results_directory, release, current_descriptors):
    with open_store(results_directory) as store:
        migrated = np.array([migrate_record(record, SPACES[release])[0].descriptor for record in store.iter_records()])
    assert_descriptors_match(migrated, current_descriptors)


@pytest.mark.parametrize("release", SPACES)
def test_load_atlas_migrates_descriptors_and_keeps_positions(release, current_descriptors):
    path = DATA_DIRECTORY / f"atlas-{release}.json"
    stored = json.loads(path.read_text())
    atlas = load_atlas(path)
    assert stored["space"] == SPACES[release]
    assert atlas.space == load_model(None, "sky").descriptor_space
    assert atlas.positions.tolist() == stored["positions"]
    assert atlas.cover.tolist() == stored["cover"]
    assert_descriptors_match(atlas.descriptors, current_descriptors)


def test_atlas_and_report_combine_old_and_new_records(cli, results_directory):
    Path("sky_20260602_120000.jpg").write_bytes(encode_test_jpeg(0.0))
    cli("analyze", "sky_20260602_120000.jpg", "--out", results_directory)
    assert len(cli("atlas", results_directory, "--json").lines) == len(COVERS) + 1
    cli("report", results_directory, "--out", "report.html")
    text = re.sub(r"<style.*?</style>|<[^>]*>", " ", Path("report.html").read_text(), flags=re.DOTALL)
    assert re.search(r"\b13\s+(\w+\s+)?(frames|records)", text)


@pytest.mark.parametrize("release", SPACES)
def test_atlas_embeds_photos_next_to_their_cover_in_an_old_atlas(cli, release):
    path = DATA_DIRECTORY / f"atlas-{release}.json"
    photos = [*enumerate(COVERS[:6]), (30, 0.0), (30, 1.0)]  # the last two are not in the atlas
    for index, (seed, cover) in enumerate(photos):
        Path(f"{index}.jpg").write_bytes(encode_test_jpeg(cover, seed))
    points = cli("atlas", ".", "--on", path, "--json").lines
    positions = load_atlas(path).positions
    nearest = [np.linalg.norm(positions - (point["x"], point["y"]), axis=1).argmin() for point in points]
    assert [COVERS[index] for index in nearest] == [cover for _, cover in photos]


def test_sky_network_has_the_weight_shapes_of_old_models(release):
    stored = json.loads((DATA_DIRECTORY / f"model-{release}.json").read_text())
    weights = SkyNetwork(replace(get_recipe("sky", "tune"), **stored["recipe"])).state_dict()
    assert {name: list(value.shape) for name, value in weights.items() if "encoder." not in name} == stored["shapes"]


def test_analyze_reproduces_the_records_of_a_tuned_model(tmp_path):
    expected_records = json.loads((DATA_DIRECTORY / "tuned-0.4.0-records.json").read_text())
    assert len(expected_records) == 3
    for seed, expected in enumerate(expected_records):
        (tmp_path / "sky.jpg").write_bytes(encode_test_jpeg(COVERS[seed], seed))
        sky = skygauge.analyze(tmp_path / "sky.jpg", model=TUNED_MODEL)
        assert (sky.status, sky.model) == ("ok", expected["model"])
        assert sky.cloud_cover == pytest.approx(expected["cloud_cover"], abs=0.005)
        assert sky.sky_fraction == pytest.approx(expected["sky_fraction"], abs=0.005)
        assert sky.descriptor == pytest.approx(expected["descriptor"], abs=0.01)
        assert sky.descriptor_condition == expected["descriptor_condition"]


def test_train_tunes_a_tuned_model_and_keeps_its_descriptor(cli, tmp_path):
    make_dataset(tmp_path / "set", 5, size=(96, 64))
    cli("train", "set", "--from", TUNED_MODEL, "--out", "model", "--epochs", 1, "--epoch-size", 8)
    original, tuned = load_model(TUNED_MODEL, "sky"), load_model("model", "sky")
    assert tuned.card.checksums["sky.safetensors"] != original.card.checksums["sky.safetensors"]
    assert tuned.card.settings["descriptor"] == original.card.settings["descriptor"]
    scene = render_test_scene((320, 200), 0.5, seed=1)
    assert skygauge.analyze(scene.rgb, model="model").cloud_cover == pytest.approx(scene.cloud_cover, abs=0.05)


def test_patches_cut_reproduces_a_stored_patch_file(cli, tmp_path):
    make_dataset(tmp_path / "scenes", 10, size=(128, 96))
    cli(
        "patches",
        "cut",
        "scenes",
        "--patch-size",
        16,
        "--blur",
        3,
        "--max-side",
        112,
        "--per-photo",
        6,
        "--out",
        "p.npz",
    )
    with np.load(DATA_DIRECTORY / "patches-0.4.0.npz") as stored, np.load("p.npz") as written:
        assert written.files == stored.files
        for key in ("header", "photos", "classes", "splits", "datasets"):
            assert np.array_equal(written[key], stored[key])
        is_held_out = stored["splits"] != "train"  # a `train` photo gives a random subset of its patches
        features, expected = (np.sort(arrays["features"][is_held_out], axis=0) for arrays in (written, stored))
        assert features == pytest.approx(expected, abs=0.01)


def test_patches_train_reads_a_stored_patch_file(cli):
    path = DATA_DIRECTORY / "patches-0.4.0.npz"
    assert np.bincount(load_patches(path).classes).tolist() == [54, 34, 92]
    cli("patches", "train", path, "--out", "model", "--max-iter", 3, "--folds", 0)
    assert json.loads(Path("model/card.json").read_text())["input"] == {
        "patch_size": 16,
        "stride": 16,
        "blur": 3,
        "max_side": 112,
        "features": ["published", "color", "neighbors", "photo", "height"],
    }
