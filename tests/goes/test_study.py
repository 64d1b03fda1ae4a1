import csv
import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray

from skygauge.goes.inference import apply_softmax, predict_patch_probabilities
from skygauge.goes.scenes import read_temperature
from skygauge.goes.study.reports import draw_confusion_matrices
from skygauge.goes.study.training import select_threshold
from skygauge.goes.windows import normalize_temperatures
from skygauge.models.loading import load_model
from tests.synthetic.satellite import (
    START,
    format_noaa_name,
    make_abi_scene,
    write_flashes,
    write_imagery,
    write_mask,
    write_pair,
    write_tracks,
)


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw")
    for index in range(12):
        write_pair(
            directory, index, (352, 416), start=START + timedelta(hours=11 * index), satellite=(19, 18)[index % 2]
        )
    return directory


def test_match_gives_reason_for_each_unpaired_file(cli, tmp_path):
    directory, hours = tmp_path / "raw", [START + timedelta(hours=hour) for hour in range(6)]
    kelvin, cloud = make_abi_scene((64, 64))
    for index, path in enumerate(write_pair(directory, shape=(64, 64), start=hours[0])):
        path.rename(directory / f"renamed{index}.nc")
    expected = {
        write_imagery(directory, kelvin, start=hours[1]): "No clear sky mask",
        write_imagery(directory, kelvin, start=hours[2], band=8): "band 8",
        write_imagery(directory, kelvin, start=hours[3], corner=(0.01, 0.09)): "grids differ",
        write_imagery(directory, kelvin, start=hours[4], flags=3): "0% of its pixels are valid",
        write_imagery(directory, kelvin, start=hours[5]): "mask is unreadable",
    }
    truncated = [write_mask(directory, cloud, start=hour) for hour in hours[3:]][-1]
    truncated.write_bytes(truncated.read_bytes()[:2000])
    assert "truncated" in cli("goes", "index", directory, status=1).err
    match, *others = cli("goes", "match", "--json").lines
    assert match["imagery"].endswith("renamed0.nc")
    reasons = {Path(other["path"]): other["reason"] for other in others}
    assert len(reasons) == 8
    assert all(cause in reasons[path] for path, cause in expected.items())


def test_match_pairs_listing_by_start_time(cli):
    names = [format_noaa_name(product, START + timedelta(days=day)) for day in range(3) for product in ("CMIP", "ACM")]
    Path("names.txt").write_text("\n".join(f"ABI_2025_18_{name}" for name in names[1:]))
    cli("goes", "index", "names.txt")
    assert ["scene" in line for line in cli("goes", "match", "--json").lines] == [True, True, False]


def test_patches_applies_both_label_rules_and_min_valid(cli, tmp_path):
    kelvin = make_abi_scene((64, 320))[0]
    cloud = np.arange(64)[:, None] < np.repeat([19, 20, 32, 45, 64], 64)
    kelvin[:7, 256:] = np.nan
    write_imagery(tmp_path / "raw", kelvin)
    write_mask(tmp_path / "raw", cloud)
    cli("goes", "index", "raw")
    cli("goes", "match")
    counts = cli("goes", "patches", "--size", 64, "--csv", "patches.csv", "--json").lines
    assert counts == [
        {"rule": "half", "clear": 2, "cloud": 2, "ambiguous": 0},
        {"rule": "clean", "clear": 1, "cloud": 1, "ambiguous": 2},
    ]
    assert float(next(csv.DictReader(Path("patches.csv").read_text().splitlines()))["mean"]) == pytest.approx(
        kelvin[:, :64].mean(), abs=0.02
    )


def test_run_completes_study_and_skips_finished_steps(cli, scene_directory):
    command = ["goes", "run", scene_directory, "--epochs", 3, "--batch-size", 8, "--json"]
    rows = cli(*command).lines
    clean = {row["model"]: row for row in rows if (row["patches"], row["light"]) == ("clean", "all")}
    assert list(clean) == ["baseline", "a", "b", "c", "d", "cnn", "physical"]
    assert min(row["accuracy"] for row in clean.values()) > 0.85
    assert {(row["patches"], row["light"]) for row in rows} == {
        (kind, light) for kind in ("clean", "all") for light in ("all", "day", "night")
    }
    assert {path.name for path in Path("goes-study/reports").iterdir()} == {
        "metrics.json",
        "metrics.csv",
        "confusion.csv",
        "confusion.png",
        "model-summary.txt",
        "comparison.md",
    }
    modification_times = {
        path: path.stat().st_mtime_ns
        for part in ("models", "patches")
        for path in Path("goes-study", part).rglob("*.*")
    }
    assert cli(*command).lines == rows
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}

    model, kelvin = load_model("goes-study/models/cnn", "goes"), make_abi_scene((700, 230), 99)[0]
    f1_by_threshold = model.card.scores["val_f1_by_threshold"]
    assert f1_by_threshold[str(model.card.settings["threshold"])] == max(f1_by_threshold.values())
    patches = np.lib.stride_tricks.sliding_window_view(normalize_temperatures(kelvin), (96, 96))[::64, ::64]
    expected = apply_softmax(model.run("goes", scene=patches.reshape(-1, 1, 96, 96))["logits"][:, :, 0, 0])
    assert predict_patch_probabilities(model, kelvin).reshape(-1, 2) == pytest.approx(expected, abs=1e-4)


def test_train_unet_on_one_satellite_masks_unseen_scene(cli, scene_directory, tmp_path):
    cli("goes", "index", scene_directory)
    cli("goes", "match")
    cli(
        "goes",
        "train",
        "--models",
        "unet",
        "--split-by",
        "satellite",
        "--epochs",
        3,
        "--batch-size",
        4,
        "--learning-rate",
        0.01,
    )
    assert (
        len(
            {
                scene[:3]
                for scene in json.loads(Path("goes-study/models/unet/card.json").read_text())["recipe"]["seen_scenes"]
            }
        )
        == 1
    )
    kelvin, cloud = make_abi_scene((530, 301), 77)
    cli("goes", "mask", write_imagery(tmp_path, kelvin), "--model", "goes-study/models/unet", "--out", "mask.nc")
    assert np.mean(xarray.load_dataset("mask.nc").cloud_mask.values == cloud) > 0.9


def test_storm_classes_follow_time_and_location(cli, tmp_path):
    directory, (kelvin, _) = tmp_path / "raw", make_abi_scene((96, 480))
    cloud = np.broadcast_to(np.arange(480) >= 96, kelvin.shape)
    # One patch each of clear sky, thunderstorm and cloud, then two of the cyclone.
    temperatures = np.repeat([296, 225, 262, 200, 200], 96) + (kelvin - kelvin.mean()) / 50
    for day in range(4):
        start = START + timedelta(days=day)
        latitude, longitude = read_temperature(write_imagery(directory, temperatures, start=start)).grid.places()
        write_mask(directory, cloud, start=start)
        write_flashes(directory, [latitude[40, 140], -20], [longitude[40, 140], -60], start + timedelta(minutes=2))
        write_flashes(directory, [latitude[40, 240]], [longitude[40, 240]], start + timedelta(minutes=20))
    points_in_scene = [(START + timedelta(days=day), latitude[48, 479], longitude[48, 479] - 0.1) for day in (-1, 2.5)]
    cli("goes", "index", directory)
    matches = cli(
        "goes",
        "match",
        "--storms",
        write_tracks(
            tmp_path / "tracks.csv",
            [*points_in_scene, (START + timedelta(days=2.6), 10, 120), (START + timedelta(days=9), 10, 120)],
        ),
        "--json",
    ).lines
    assert [(match["flashes"], len(match["storms"])) for match in matches] == [(1, 1)] * 3 + [(1, 0)]
    half = cli("goes", "patches", "--stride", 96, "--classes", "storm", "--json").lines[0]
    assert [half[name] for name in ("clear", "cloud", "thunderstorm", "tropical cyclone")] == [4, 6, 4, 6]
    cli("goes", "train", "--models", "d", "--classes", "storm", "--stride", 96)
    cli("goes", "mask", next(directory.glob("*CMIP*")), "--model", "goes-study/models/d-storm", "--out", "mask.nc")
    cloud_class = xarray.load_dataset("mask.nc").cloud_class
    predicted = [cloud_class.flag_meanings.split()[int(index)] for index in cloud_class.values[48, 48::96]]
    assert predicted == ["clear", "thunderstorm", "cloud", "tropical_cyclone", "tropical_cyclone"]


def test_select_threshold_maximizes_f1():
    cloud_probability = np.array([0.42, 0.47, 0.52, 0.57, 0.9])
    probabilities = np.column_stack([1 - cloud_probability, cloud_probability])
    threshold, scores = select_threshold(probabilities, np.array([0, 0, 0, 1, 1]), ("clear", "cloud"))
    assert threshold == 0.55
    assert scores == pytest.approx({"0.4": 4 / 7, "0.45": 2 / 3, "0.5": 0.8, "0.55": 1, "0.6": 2 / 3}, abs=1e-3)


def test_draw_confusion_matrices_shades_by_fraction_of_true_class():
    row = {"model": "d", "patches": "all", "light": "all", "accuracy": 0.5, "classes": ["clear", "cloud"]}
    image = np.asarray(draw_confusion_matrices([row | {"confusion": [[0, 9], [0, 9]]}]))
    rows, columns = np.nonzero((image == (24, 84, 160)).all(axis=2))
    assert np.ptp(rows) == pytest.approx(2 * np.ptp(columns), abs=4)  # one column of two cells
    assert (image[rows.min(), columns.min() - 10] == 245).all()  # with the empty one to its left
