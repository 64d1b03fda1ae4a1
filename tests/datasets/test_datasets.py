import io
import json
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skygauge.core.splits import split_groups
from skygauge.datasets.index import read_dataset
from skygauge.datasets.labels import read_example
from tests.synthetic.photos import encode_test_jpeg, make_dataset, render_test_scene


@pytest.mark.parametrize("count", [3, 10, 20, 101])
def test_split_groups_is_deterministic_and_follows_the_fractions(count):
    groups = [f"camera {index}" for index in range(count)]
    splits = split_groups(groups)
    assert splits == split_groups(groups[::-1] * 2)
    sizes = Counter(splits.values())
    assert [sizes["train"], sizes["val"], sizes["test"]] == pytest.approx(
        [0.6 * count, 0.2 * count, 0.2 * count], abs=1
    )


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: Image.new("L", (5, 5)).save(path), "Its size is 5x5"),
        (lambda path: Image.new("L", (192, 128), 7).save(path), "unknown label value 7"),
    ],
)
def test_train_reports_an_invalid_row_before_it_starts(cli, tmp_path, corrupt_file, expected_message):
    corrupt_file(make_dataset(tmp_path / "set", 5) / "1-label.png")
    message = cli("train", "set", "--out", "model", status=1).err
    assert "line 3" in message
    assert expected_message in message
    assert not Path("model").exists()


def save_image(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_data_folders_imports_cloud_masks_with_a_sky_mask(cli):
    scene = render_test_scene((192, 128), 0.5)
    save_image("images/A.jpg", scene.rgb)
    save_image("masks/a_mask.png", scene.labels == 2)
    save_image("sky.png", scene.labels > 0)
    cli("data", "folders", "images", "masks", "--out", "set", "--white", "cloud", "--sky-mask", "sky.png")
    assert np.array_equal(read_example(read_dataset(Path("set"))[0]).labels, scene.labels)


@pytest.mark.parametrize("name", ["index.csv", "labels/a.jpg.png"])
def test_data_folders_replaces_only_its_own_outputs(cli, name):
    scene = render_test_scene((192, 128), 0.5)
    save_image("images/a.jpg", scene.rgb)
    save_image("masks/a.png", scene.labels > 0)
    command = ["data", "folders", "images", "masks", "--out", "set", "--white", "sky"]
    cli(*command)
    cli(*command)
    Path("set", name).write_text("image,notes\n")
    assert Path(name).name in cli(*command, status=2).err
    assert Path("set", name).read_text() == "image,notes\n"


def test_data_cover_imports_soft_labels(cli):
    scene = render_test_scene((192, 128), 0.5)
    for split in ("train", "val"):
        save_image(f"cover/{split}/images/partial/65/20130101_120000.jpg", scene.rgb)
        save_image(f"cover/{split}/ground_truths/partial/65/20130101_120000.jpg", (scene.labels == 2) * np.uint8(128))
    save_image("masks/65.png", scene.labels > 0)
    cli("data", "cover", "cover", "--out", "set", "--sky-masks", "masks")
    example = read_example(read_dataset(Path("set"))[1])
    assert (example.sample.split, example.sample.condition) == ("val", "partial")
    assert np.mean(example.labels == np.array([0, 1, 3])[scene.labels]) > 0.99
    assert np.median(example.opacity[scene.labels == 2]) == 128


@pytest.fixture
def mirror():
    """A server of each camera's archive that truncates the first download of camera 2."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
                for name in ("../../home/20130101_120000.jpg", "x/20130102_120000.jpg", "x/unlabelled.jpg"):
                    archive.writestr(zipfile.ZipInfo(name), encode_test_jpeg())
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            requests.append((self.path, start))
            body = content.getvalue()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(
                body[:1000] if requests.count(("/2.zip", 0)) == 1 and requests[-1] == ("/2.zip", 0) else body
            )

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_data_skyfinder_resumes_and_splits_by_camera(cli, mirror):
    url, requests = mirror
    Path("labels.json").write_text(
        json.dumps({f"{camera}/2013010{day}_120000.jpg": "clear" for camera in range(5) for day in (1, 2)})
    )
    for camera in range(5):
        save_image(f"masks/{camera}.png", render_test_scene((320, 200), 0.5).labels > 0)
    command = [
        "data",
        "skyfinder",
        "--labels",
        "labels.json",
        "--masks",
        "masks",
        "--out",
        "set",
        "--url",
        url,
        "--workers",
        1,
    ]
    assert "Camera 2" in cli(*command, status=1).err
    cli(*command, "--remove-archives")
    assert requests[5:] == [("/2.zip", 1000)]
    rows = read_dataset(Path("set"))
    assert Counter(row.split for row in rows) == {"train": 6, "val": 2, "test": 2}
    assert len({(row.group, row.split) for row in rows}) == 5
    assert set(np.unique(read_example(rows[0]).labels)) == {0, 4}
    assert not list(Path("set/archives").iterdir())
    cli(*command, "--force", "--by-image")
    assert len(requests) == 11
    assert len({row.group for row in read_dataset(Path("set"))}) == 10
