import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skygauge.atlas.embedding import Atlas
from skygauge.atlas.plots import AtlasPlotData, render_atlas_page
from skygauge.atlas.thumbnails import read_thumbnails
from skygauge.core.record import Record
from tests.synthetic.photos import encode_test_jpeg, render_test_scene
from tests.synthetic.videos import write_video

MARKUP_NAME = "<img src=x onerror=alert(1)>.jpg"


@pytest.fixture
def open_page(browser):
    page = browser.new_page()
    errors = []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
    page.close()
    assert not errors


def hover_point(page, index):
    x, y = page.evaluate(f"canvasPositions[{index}]")
    page.hover("canvas", position={"x": x, "y": y})


def decode_thumbnail(url):
    return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))))


def test_tooltip_shows_photos_and_video_frames_of_a_results_directory(cli, open_page, tmp_path):
    Path(MARKUP_NAME).write_bytes(encode_test_jpeg(0.0))
    scenes = [render_test_scene((320, 200), cover, seed=seed).rgb for seed, cover in enumerate([0.0, 0.5, 1.0])]
    write_video(tmp_path / "day.mp4", [rgb for rgb in scenes for _ in range(10)])
    cli("analyze", MARKUP_NAME, "day.mp4", "--every", 1, "--out", "results")
    cli("atlas", "results")
    page = open_page("atlas.html")
    assert page.evaluate("data.trajectories") == [[1, 2, 3]]
    page.focus("canvas")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#tooltip b") == MARKUP_NAME
    for expected_index in range(3):
        page.keyboard.press("ArrowRight")
        assert page.is_visible("#tooltip img")
        thumbnail = np.array(decode_thumbnail(page.get_attribute("#tooltip img", "src")).resize((320, 200)), float)
        assert np.argmin([np.abs(thumbnail - rgb).mean() for rgb in scenes]) == expected_index


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (320, 480), (640, 300)])
def test_tooltip_stays_inside_the_viewport(open_page, tmp_path, width, height):
    positions = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0.5, 0.5]]) * (width, 0.7 * height)
    points = Atlas("space", np.eye(5, 16), positions, *np.zeros((3, 5)))
    records = [Record(source=f"{'directory/' * 12}{index}.jpg") for index in range(5)]
    (tmp_path / "tall.jpg").write_bytes(encode_test_jpeg(size=(100, 300)))
    thumbnails = read_thumbnails([(str(tmp_path / "tall.jpg"), 0)]) * 5
    (tmp_path / "atlas.html").write_text(render_atlas_page(AtlasPlotData(points, records), thumbnails))
    page = open_page(tmp_path / "atlas.html")
    page.set_viewport_size({"width": width, "height": height})
    page.reload()
    for index in range(5):
        hover_point(page, index)
        assert page.inner_text("#tooltip b").endswith(f"/{index}.jpg")
        box = page.locator("#tooltip").bounding_box()
        assert 0 <= box["x"] <= width - box["width"]
        assert 0 <= box["y"] <= height - box["height"]


def test_read_thumbnails_omits_missing_and_overwritten_files(photo, tmp_path):
    frames = [(str(photo), 0), (str(tmp_path / "missing.mp4"), 3)]
    assert [thumbnail is not None for thumbnail in read_thumbnails(frames)] == [True, False]
    assert read_thumbnails([(str(photo), 0)] * 2) == [None, None]
