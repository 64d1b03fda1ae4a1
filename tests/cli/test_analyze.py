from pathlib import Path

import av
import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import skygauge
from skygauge.core import errors
from tests.synthetic.photos import encode_test_jpeg
from tests.synthetic.videos import make_translating_frames, write_video


def test_analyze_prints_the_python_record_as_json_or_a_table(cli, photo):
    [record] = cli("analyze", "sky.jpg", "--json").lines
    assert record == skygauge.analyze("sky.jpg").to_dict()
    assert f"{record['cloud_cover']:.0%}" in cli("analyze", "sky.jpg").out


def test_analyze_continues_after_a_bad_file(cli, tmp_path):
    for name, content in {
        "a.jpg": b"",
        "b.JPG": encode_test_jpeg(),
        "notes.txt": b"x",
        "c": encode_test_jpeg(),
        "._b.JPG": b"x",
        "d.mp4": b"junk",
    }.items():
        (tmp_path / name).write_bytes(content)
    records = cli("analyze", ".", "missing.jpg", "--json", status=1).lines
    assert [(Path(record["source"]).name, record["status"]) for record in records] == [
        ("a.jpg", "error"),
        ("b.JPG", "ok"),
        ("c", "ok"),
        ("d.mp4", "error"),
        ("missing.jpg", "error"),
    ]


def test_analyze_mirrors_directories_in_outputs_and_replaces_no_input(cli, tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    originals = {
        tmp_path / "in" / name: encode_test_jpeg(seed=index)
        for index, name in enumerate(["a.jpg", "a.png", "sub/a.jpg"])
    }
    for path, content in originals.items():
        path.write_bytes(content)
    runs = [cli("analyze", "in", "--json", "--masks", "in", "--overlays", "in").lines for _ in range(2)]
    assert runs[0] == runs[1]
    assert all(path.read_bytes() == content for path, content in originals.items())
    assert len(list((tmp_path / "in").rglob("*.*"))) == 9
    mask = Image.open("in/sub/a.png")
    assert mask.mode == "P"
    assert np.array_equal(mask, skygauge.analyze("in/sub/a.jpg").labels)


def test_analyze_writes_numbered_masks_and_an_overlay_video(cli, tmp_path):
    write_video(tmp_path / "day.mp4", make_translating_frames(1, 90, 21))
    for _ in range(2):
        assert len(cli("analyze", ".", "--json", "--every", 1, "--masks", "m", "--overlays", "o").lines) == 3
    assert sorted(path.name for path in Path("m").iterdir()) == ["day_000000.png", "day_000010.png", "day_000020.png"]
    assert [(frame.width, frame.height) for frame in av.open("o/day.mp4").decode()] == [(480, 270)] * 3


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--cuts", "1"], "--cuts"),
        (["--mask", "none.png"], "none.png"),
        (["--every", "-1"], "every"),
        (["--model", "."], "card.json"),
        (["--nonsense"], "--nonsense"),
        (["--camera", "sky.jpg"], "sky.jpg"),
        (["--forecast", "soon"], "--forecast"),
        (["--mask-format", "jpeg"], "--mask-format"),
        (["--replace"], "--replace needs --out"),
        (["--parquet"], "--parquet needs --out"),
        (["--sequence", "--scheduler", "tcp://127.0.0.1:1"], "--sequence"),
    ],
)
def test_analyze_names_the_invalid_option_and_exits_with_2(cli, photo, options, expected_text):
    result = cli("analyze", photo, *options, status=2)
    assert result.out == ""
    assert expected_text in result.err


def test_analyze_applies_exclude_and_names_each_directory_without_media(cli, photo):
    for name in ("in/a.jpg", "in/dark_a.jpg", "darks/dark_b.jpg", "notes/a.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(photo.read_bytes() if name.endswith(".jpg") else b"text")
    result = cli("analyze", "in", "darks", "notes", "--json", "--exclude", "dark_*")
    assert [record["source"] for record in result.lines] == ["in/a.jpg"]
    assert [line.split(",")[0] for line in result.err.splitlines()] == [
        f"There are no photos or videos in {directory}" for directory in ("darks", "notes")
    ]


def test_analyze_names_the_extra_that_a_directory_of_fits_files_needs(cli, monkeypatch):
    Path("in").mkdir()
    fits.writeto("in/a.fits", np.zeros((8, 8), np.uint16))
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert "skygauge[astro]" in cli("analyze", "in", "--out", "out", status=1).err


def test_require_extras_names_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    assert 'pip install "skygauge[serve]"' in cli("serve", status=2).err
