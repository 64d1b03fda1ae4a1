from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skygauge.core.errors import InputError
from skygauge.datasets.index import read_dataset
from skygauge.datasets.labels import read_example
from skygauge.segmentation.weak_labels import constrain_cover, get_cover_range, read_image_labels
from tests.synthetic.photos import make_dataset, render_test_scene


def test_read_image_labels_parses_sky_and_ground_rows(tmp_path):
    (path := tmp_path / "verdicts.csv").write_text("image,oktas,sky_to,ground_from\na.jpg,,25,61\nb.jpg,3,,\n")
    labels = read_image_labels(path)
    assert labels["a.jpg"].get_labelled_rows(10) == (slice(0, 2), slice(7, 10))
    assert labels["b.jpg"].get_labelled_rows(10) == (slice(0, 0), slice(10, 10))
    path.write_text("image,oktas,sky_to,ground_from\na.jpg,,70,60\n")
    with pytest.raises(InputError, match="line 2"):
        read_image_labels(path)


@pytest.mark.parametrize(("oktas", "expected"), [(0, 0), (2, 0.32), (4, 0.5), (6, 0.68), (7, None), (8, 1)])
def test_constrain_cover_applies_smallest_offset(oktas, expected):
    logits = np.linspace(-5, 5, 1000, dtype=np.float32).reshape(10, 100)
    cloud = constrain_cover(logits, np.ones(logits.shape, bool), get_cover_range(oktas))
    assert (None if cloud is None else (cloud > 0.5).mean()) == pytest.approx(expected, abs=0.002)


def test_label_with_teacher_follows_image_labels_and_keeps_other_splits(cli, tmp_path):
    index = "image,split\n0.png,train\n1.png,train\n2.png,val\n"
    (make_dataset(tmp_path / "bare", 3) / "index.csv").write_text(index)
    Path("verdicts.csv").write_text("image,oktas,usable\nbare/0.png,8,\nbare/1.png,,no\n")
    cli("data", "teach", "bare", "--verdicts", "verdicts.csv", "--sky-only", "bare", "--out", "labelled")
    train_row, val_row = read_dataset(Path("labelled/bare"))
    assert (train_row.labelled_by, train_row.oktas, val_row.label) == ("model", 8, None)
    assert (read_example(train_row).labels == 2).all()


def test_label_with_teacher_gives_night_frame_daytime_skyline(cli, tmp_path):
    scene = render_test_scene((192, 128), 0.0)
    (directory := tmp_path / "webcam").mkdir()
    Image.fromarray(scene.rgb).save(directory / "day.png")
    Image.new("RGB", (192, 128)).save(directory / "night.png")
    lines = ["image,split,camera,light,oktas", *["day.png,train,roof,day,0"] * 3, "night.png,train,roof,night,"]
    (directory / "index.csv").write_text("\n".join(lines))
    cli("data", "teach", directory, "--out", "labelled")
    night_labels = read_example(read_dataset(Path("labelled/webcam"))[-1]).labels
    assert (np.isin(night_labels, (1, 2)) == (scene.labels > 0)).mean() > 0.95
