from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from skygauge.core.errors import InputError
from skygauge.core.metrics import compute_classification_report, compute_confusion_matrix
from skygauge.datasets.index import Sample, read_dataset, write_dataset
from skygauge.pipeline.result import Sky
from skygauge.segmentation.evaluation import SampleScore, build_score_table, compare_label_maps
from tests.synthetic.photos import make_dataset


@pytest.mark.parametrize("seed", range(3))
def test_compute_classification_report_matches_scikit_learn(seed):
    target, predicted = np.random.default_rng(seed).integers(0, 4, (2, 200))
    scores = compute_classification_report(compute_confusion_matrix(target, predicted, 4), "abcd")
    assert scores["confusion"] == metrics.confusion_matrix(target, predicted).tolist()
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(target, predicted, average="macro"), abs=2e-4)
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(target, predicted), abs=2e-4)
    assert scores["classes"]["b"]["iou"] == pytest.approx(metrics.jaccard_score(target == 1, predicted == 1), abs=2e-4)


def test_compare_label_maps_skips_unlabelled_and_counts_thin_cloud():
    target, predicted = np.array([[[0, 1, 1, 2, 3, 4, 255]], [[1, 1, 0, 2, 2, 1, 2]]], np.uint8)
    matrices, values = compare_label_maps(target, predicted, np.zeros((1, 7, 3), np.uint8))
    assert values["sky_iou"] == pytest.approx(4 / 6, abs=1e-4)
    assert (np.trace(matrices["cloud"]), matrices["cloud"].sum()) == (3, 4)
    assert values["cover_error"] == pytest.approx(1 / 2 - 2 / 5)


def test_evaluate_reports_by_light_and_separates_model_labels(cli, tmp_path):
    directory = make_dataset(tmp_path / "set", 10, lights=("day", "night"), size=(384, 256))
    header, first, *rest = (directory / "index.csv").read_text().splitlines()
    (directory / "index.csv").write_text(
        "\n".join([f"{header},labelled_by", f"{first},model", *rest, "gone.png,,,,val"])
    )
    outcome = cli("evaluate", directory, "--split", "all", "--json", status=1)
    assert [(row["light"], row["with_model_labels"], row["images"]) for row in outcome.lines] == [
        ("all", False, 9),
        ("day", False, 5),
        ("night", False, 4),
        ("all", True, 10),
    ]
    day = outcome.lines[1]
    assert day["sky_iou"] > 0.95
    assert day["cover_error"] < 0.1
    assert "line 12" in outcome.err
    assert "Dice" in cli("evaluate", directory).out


def test_evaluate_scores_descriptor_by_split(cli, tmp_path):
    directory = make_dataset(tmp_path / "set", size=(384, 256))
    rows = cli("evaluate", directory, "--descriptor", "--split", "all", "--json").lines
    assert [row["split"] for row in rows] == ["train", "val", "test", "together"]
    assert rows[-1]["accuracy"] >= 0.8
    assert rows[-1]["neighbor_agreement"] >= 0.7


def test_build_score_table_reports_okta_errors_by_camera():
    def create_score(camera, label, oktas, uncertainty):
        sky = (
            Sky(status="no_sky") if oktas is None else Sky(oktas=oktas, cloud_cover=oktas / 8, uncertainty=uncertainty)
        )
        return SampleScore(Sample(image=Path("a.jpg"), dataset="set", camera=camera, oktas=label), sky)

    values = [("a", 0, 1, 0.05), ("a", 8, 4, 0.1), ("b", 0, 7, 0.4), ("b", 3, 3, 0.2), ("b", 5, None, None)]
    pooled, first, second = build_score_table([create_score(*row) for row in values])
    assert [(line["camera"], line["okta_error"]) for line in (pooled, first, second)] == [
        (None, 3),
        ("a", 2.5),
        ("b", 3.5),
    ]
    assert (pooled["no_cover_rate"], pooled["gross_error_rate"], pooled["confident_gross_error_rate"]) == (
        0.2,
        0.5,
        0.25,
    )
    assert pooled["uncertainty_ratio"] == 0.75 / 1.5


def test_read_dataset_normalises_and_round_trips_image_level_columns(tmp_path):
    (tmp_path / "index.csv").write_text("image,Oktas,camera,lens,genus\na.jpg,0.0,Roof,Fisheye,CU\nb.jpg,NA,,,\n")
    write_dataset(tmp_path / "copy", read_dataset(tmp_path))
    rows = read_dataset(tmp_path / "copy")
    assert [(row.oktas, row.camera, row.lens, row.genus) for row in rows] == [
        (0, "Roof", "fisheye", "Cu"),
        (None, "", "", ""),
    ]
    (tmp_path / "index.csv").write_text("image,oktas\na.jpg,12\n")
    with pytest.raises(InputError, match=r"line 2: oktas must be .* got '12'"):
        read_dataset(tmp_path)
