import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from skygauge.archive.workflow import ArchiveSummary, analyze_archive
from skygauge.models.loading import WEIGHTS_DIRECTORY
from tests.synthetic.history import read_exported, read_stored
from tests.synthetic.photos import encode_test_jpeg
from tests.synthetic.videos import make_translating_frames, write_video


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*.*"))


def write_series(indices):
    Path("series").mkdir(exist_ok=True)
    frames = list(make_translating_frames(4, 90, 5))
    for index in indices:
        Image.fromarray(frames[index]).save(f"series/20250601_1200{index}0.jpg", quality=95)


def test_analyze_archive_analyses_only_new_and_changed_files(cli, photos):
    write_video(photos / "z.mp4", make_translating_frames(1, 0, 11))
    command = ["analyze", "in", "--out", "out", "--json", "--every", 1]
    assert cli(*command).lines == read_stored()
    assert cli(*command).lines == []
    Path("in/0001.jpg").write_bytes(encode_test_jpeg(0.9, 7))
    Path("in/0005.jpg").write_bytes(encode_test_jpeg())
    assert [record["source"] for record in cli(*command).lines] == ["in/0001.jpg", "in/0005.jpg"]
    expected_names = ["0000.jpg", "0001.jpg", "0002.jpg", "0005.jpg", "z.mp4", "z.mp4"]
    assert [row["source"] for row in read_exported()] == [f"in/{name}" for name in expected_names]


@pytest.mark.parametrize("options", [["--cuts", "0.3,0.7"], ["--model", "other"], ["--mask", "mask.png"]])
def test_analyze_archive_keeps_records_of_another_setup_until_replace(cli, photo, options):
    card = shutil.copytree(WEIGHTS_DIRECTORY / "sky", Path("other")) / "card.json"
    values = json.loads(card.read_text())
    card.write_text(json.dumps(values | {"input": values["input"] | {"pixels": 128 * 128}}))
    Image.new("L", (64, 40), 255).save("mask.png")
    original = cli("analyze", photo, "--out", "out", "--json").lines
    os.utime(photo, (1, 1))
    rerun = cli("analyze", photo, "--out", "out", "--json", *options)
    assert (rerun.lines, read_stored()) == ([], original)
    assert "1 files are stored with another model or other settings" in rerun.err
    replaced = cli("analyze", photo, "--out", "out", "--json", "--replace", *options).lines
    assert len(replaced) == 1
    assert read_stored() == replaced
    assert cli("analyze", photo, "--out", "out", "--json", "--replace", *options).lines == []


def test_analyze_archive_keeps_motion_when_rerun_without_sequence_for_masks(photos):
    write_series(range(3))
    analyze_archive("series", "out", sequence=True)
    original = read_stored()
    assert original[-1]["motion_px_s"] > 0
    assert analyze_archive("series", "out", masks="masks") == ArchiveSummary(other_setup_file_count=3)
    assert read_stored() == original
    assert len(list_files("masks")) == 3
    records = []
    analyze_archive("series", "out", masks="masks", on_record=records.append)
    assert records == []


def test_analyze_archive_rewrites_missing_and_outdated_masks(photos):
    analyze_archive("in", "out", masks="masks")
    Path("masks/0001.png").unlink()
    records = []
    analyze_archive("in", "out", masks="masks", on_record=records.append)
    assert [record.source for record in records] == ["in/0001.jpg"]
    analyze_archive("in", "out", masks="masks", mask_format="sky")
    assert [Image.open(path).mode for path in Path("masks").iterdir()] == ["L"] * 3


def test_analyze_archive_keeps_records_while_their_drive_is_away(photos):
    write_video(photos / "z.mp4", make_translating_frames(1, 0, 11))
    analyze_archive("in", "out", every=1)
    original = read_stored()
    photos.rename("away")
    assert analyze_archive(["in/z.mp4", "in/0000.jpg"], "out", every=1, replace=True).error_count == 2
    assert read_stored() == original
    assert analyze_archive("in", "out", every=1).error_count == 1
    Path("away").rename(photos)
    assert analyze_archive("in", "out", every=1) == ArchiveSummary(current_file_count=4)
    assert read_stored() == original
    assert len(read_exported()) == len(original)


def test_analyze_archive_keeps_the_record_of_a_file_that_became_unreadable(photos):
    analyze_archive("in", "out")
    original = read_stored()
    Path("in/0001.jpg").write_bytes(b"")
    assert [analyze_archive("in", "out").error_count for _ in range(2)] == [1, 1]
    assert read_stored() == original


def test_analyze_archive_repairs_files_that_are_marked_done_without_records(photos):
    analyze_archive("in", "out")
    original = read_stored()
    with closing(sqlite3.connect("out/results.sqlite")) as connection, connection:
        connection.execute("DELETE FROM records WHERE file > 1")
    assert analyze_archive("in", "out") == ArchiveSummary(new_record_count=2, current_file_count=1)
    assert read_stored() == original


def test_analyze_archive_stores_a_file_that_is_named_twice_once(photos):
    analyze_archive("in/0001.jpg", "out")
    analyze_archive(["in/0000.jpg", "in/0001.jpg", "in"], "out")
    assert [record["source"] for record in read_stored()] == [f"in/000{index}.jpg" for index in range(3)]


def copy_without_times(source, destination):
    shutil.copytree(source, destination, copy_function=shutil.copyfile)


@pytest.mark.parametrize("transfer", [os.rename, shutil.copytree, copy_without_times])
def test_analyze_archive_recognises_a_moved_or_copied_archive(photos, tmp_path, transfer):
    def analyze_site(site):
        return analyze_archive(site / "in", site / "out", masks=site / "masks", overlays=site / "overlays")

    write_video(photos / "z.mp4", make_translating_frames(1, 0, 2))
    os.renames(photos, "old/in")
    analyze_site(tmp_path / "old")
    transfer("old", "new")
    for _ in range(2):
        assert analyze_site(tmp_path / "new") == ArchiveSummary(current_file_count=4)
    assert len(list_files("new/masks") + list_files("new/overlays")) == 8
    assert [Path(row["source"]).parent for row in read_exported("new/out")] == [tmp_path / "new/in"] * 4


def test_analyze_archive_follows_photos_that_move_twice_without_their_masks(photos):
    analyze_archive("in", "out", masks="masks")
    photos.rename("second")
    analyze_archive("second", "out")
    Path("second").rename("third")
    assert analyze_archive("third", "out", masks="masks") == ArchiveSummary(current_file_count=3)
    assert list_files("masks") == ["0000.png", "0001.png", "0002.png"]


def test_analyze_archive_replaces_the_record_of_a_renamed_file(photos):
    analyze_archive("in", "out")
    Path("in/0002.jpg").rename("in/20260601_120000.jpg")
    analyze_archive("in", "out")
    assert [record["time"] for record in read_stored()] == [None, None, "2026-06-01T12:00:00"]


def test_analyze_archive_keeps_distinct_files_of_one_name_and_size_apart(photos):
    for directory, index in (("first", 0), ("second", 1), ("copy", 1)):
        Path(directory).mkdir()
        Image.open(photos / f"000{index}.jpg").save(f"{directory}/frame.bmp")
        os.utime(f"{directory}/frame.bmp", (1, 1))
    analyze_archive("first", "out")
    shutil.rmtree("first")
    analyze_archive("second", "out")
    analyze_archive("copy", "out")
    assert [Path(record["source"]).parent.name for record in read_stored()] == ["copy", "first", "second"]


def test_output_allocator_recognises_moved_outputs_without_a_store(photos):
    os.renames(photos, "old/in")
    analyze_archive("old/in", masks="old/masks")
    os.rename("old", "new")
    analyze_archive("new/in", masks="new/masks")
    os.rename("new/masks", "masks")
    analyze_archive("new/in", masks="masks")
    assert list_files("masks") == ["0000.png", "0001.png", "0002.png"]


def test_analyze_archive_gives_a_growing_series_the_motion_of_a_whole_one(photos):
    for indices in ([1, 3], [4], [2], [0]):
        write_series(indices)
        analyze_archive("series", "out", sequence=True)
    expected = []
    analyze_archive("series", sequence=True, on_record=lambda record: expected.append(record.to_dict()))
    assert len(expected) == 5
    assert read_stored() == expected


def test_analyze_archive_keeps_a_series_whose_oldest_photos_are_deleted(photos):
    write_series(range(3))
    analyze_archive("series", "out", sequence=True)
    original = read_stored()
    min(Path("series").iterdir()).unlink()
    write_series([3])
    assert analyze_archive("series", "out", sequence=True).new_record_count == 1
    assert read_stored()[:3] == original
    assert read_stored()[3]["offset_s"] == 30


def test_analyze_archive_keeps_the_motion_after_a_photo_that_became_unreadable(photos):
    write_series(range(3))
    analyze_archive("series", "out", sequence=True)
    original = read_stored()
    Path(original[1]["source"]).write_bytes(b"")
    summary = analyze_archive("series", "out", sequence=True)
    assert summary == ArchiveSummary(new_record_count=1, error_count=1, current_file_count=2)
    assert read_stored() == original


def test_analyze_archive_stores_no_password(photos):
    analyze_archive(
        ["http://admin:hunter2@camera.invalid/x.jpg", "me:hunter2@camera.invalid/y.jpg"], "out", parquet=True
    )
    assert [record["source"] for record in read_stored()] == ["camera.invalid/y.jpg", "http://camera.invalid/x.jpg"]
    assert not any(b"hunter2" in path.read_bytes() for path in Path("out").iterdir())
