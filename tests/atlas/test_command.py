import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

from skygauge.atlas.embedding import load_atlas
from skygauge.plotting.figures import CONDITION_COLORS
from tests.synthetic.photos import DATA_DIRECTORY, encode_test_jpeg, make_dataset


def get_positions(points):
    return np.array([[point["x"], point["y"]] for point in points])


def test_atlas_embeds_photos_among_similar_reference_frames(cli):
    reference = load_atlas()
    for cover in (0, 1):
        Path(f"{cover}.jpg").write_bytes(encode_test_jpeg(cover))
    positions = get_positions(cli("atlas", "0.jpg", "1.jpg", "--out", "atlas.png", "--json").lines)
    neighbors = np.argsort(np.linalg.norm(reference.positions - positions[:, None], axis=2))[:, :10]
    assert reference.cover[neighbors].mean(axis=1) == pytest.approx([0, 1], abs=0.15)
    with Image.open("atlas.png") as image:
        assert image.width > 800


def test_atlas_on_reproduces_the_saved_positions(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(12):
        Path(f"in/{index}.jpg").write_bytes(encode_test_jpeg(index / 11, index))
    cli("analyze", "in", "--out", "results")
    fitted = cli("atlas", "results", "--save", "mine.json", "--out", "a.svg", "-k", 3, "--json").lines
    saved_text = Path("mine.json").read_text()
    embedded = cli("atlas", "in", "--on", "mine.json", "--out", "a.svg", "--color", "cover", "--json").lines
    assert get_positions(embedded) == pytest.approx(get_positions(fitted), abs=0.02)
    assert Path("mine.json").read_text() == saved_text
    Path("other.json").write_text(json.dumps(json.loads(saved_text) | {"space": "other"}))
    assert "another descriptor (other)" in cli("atlas", "in", "--on", "other.json", status=2).err


def test_save_writes_the_keys_of_format_1(tmp_path):
    stored_path = DATA_DIRECTORY / "atlas-0.4.0.json"
    load_atlas(stored_path).save(tmp_path / "atlas.json")
    stored, written = (json.loads(path.read_text()) for path in (stored_path, tmp_path / "atlas.json"))
    assert list(written) == list(stored)
    for key in ("format_version", "positions", "condition", "cover", "motion"):
        assert written[key] == stored[key]


def test_atlas_color_label_uses_the_data_set_labels(cli, tmp_path):
    index = make_dataset(tmp_path / "set", 3) / "index.csv"
    # The first label contradicts its image, the second follows from the mask, and the third is absent.
    index.write_text("image,label,condition\n0.png,,overcast\n1.png,1-label.png,\n2.png,,\n")
    points = cli("atlas", "set", "--color", "label", "--json").lines
    assert [point["label"] for point in points] == ["overcast", "partial", None]
    data = json.loads(Path("atlas.html").read_text().partition("const data = ")[2].partition(";\n")[0])
    assert [color for _, _, color in data["points"]] == [*map(to_hex, CONDITION_COLORS[:0:-1]), "#d5d9df"]
    index.write_text("image\n0.png\n")
    assert "--color label needs" in cli("atlas", "set", "--color", "label", status=2).err


@pytest.mark.parametrize(
    ("option", "name"), [("--out", "index.html"), ("--out", "logo.svg"), ("--out", "a.png"), ("--save", "package.json")]
)
def test_atlas_does_not_replace_foreign_files(cli, photo, option, name):
    Path(name).write_text('{"name": "mine"}')
    assert name in cli("atlas", photo, option, name, status=2).err
    assert Path(name).read_text() == '{"name": "mine"}'


def test_atlas_replaces_its_own_page_with_or_without_signature(cli, photo):
    page = Path("atlas.html")
    cli("atlas", photo)
    cli("atlas", photo)
    page.write_text(page.read_text().replace('<meta name="generator" content="skygauge output">\n', ""))  # as 0.4.0
    assert "skygauge output" not in page.read_text()
    cli("atlas", photo)
    assert "skygauge output" in page.read_text()
