import csv
import io
import json
import re
import shlex
import shutil
import subprocess
import zipfile

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import skygauge
from skygauge.core.record import FIELDS
from skygauge.web import handlers
from tests.synthetic.photos import encode_test_jpeg, write_test_photos
from tests.synthetic.videos import make_translating_frames, write_video

PHONE_WIDTH = 375
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def shared_page(browser):
    page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 700}, reduced_motion="reduce")
    page.set_default_timeout(60_000)
    yield page
    page.close()


@pytest.fixture
def page(shared_page, service):
    """The upload page. The test fails on a script error, a request to another host, or horizontal overflow."""
    problems = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            problems.append(request.url)

    def record_error(error):
        problems.append(error)

    shared_page.on("request", check_request)
    shared_page.on("pageerror", record_error)
    shared_page.goto(str(service.base_url))
    yield shared_page
    shared_page.unroute_all()
    shared_page.remove_listener("request", check_request)
    shared_page.remove_listener("pageerror", record_error)
    assert problems == []
    assert shared_page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH


def drop_paths(page, *paths):
    """Drop files or directories as the operating system does."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 150, "y": 300, "data": data})
    session.detach()


def show_file(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#name")).to_have_text(path.name)
    expect(page.locator("#result")).to_be_visible()


def download_file(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.suggested_filename, download.value.path().read_bytes()


def read_definitions(page, selector):
    rows = page.locator(f"{selector} > div").all_inner_texts()
    return {term: " ".join(description.split()) for term, _, description in (row.partition("\n") for row in rows)}


def test_page_shows_photo_by_keyboard_and_escapes_its_name(page, photo, tmp_path):
    path = photo.rename(tmp_path / "<b>bold.jpg")
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "Tab", "Space"):
            page.keyboard.press(key)
    chooser.value.set_files(path)
    expect(page.locator("#name")).to_have_text("<b>bold.jpg")
    assert page.inner_text("#cover") == f"{skygauge.analyze(path).cloud_cover:.0%}"
    assert read_definitions(page, "#facts")["Condition"].startswith("partial")
    page.press("#wipe", "Home")
    assert page.evaluate("document.getElementById('pictures').style.getPropertyValue('--wipe')") == "0%"


def test_page_lists_result_or_error_of_each_dropped_file(page, tmp_path):
    contents = {"=clear.jpg": encode_test_jpeg(0.0), "corrupt.jpg": b"text", 'over,"cast.jpg': encode_test_jpeg(1.0)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    drop_paths(page, *(tmp_path / name for name in contents))
    expect(page.locator("#status")).to_have_text("3 of 3 files done, 1 failed (corrupt.jpg)")
    expect(page.locator("#rows tr")).to_contain_text([re.compile(r"%clear"), "not a readable image", "%overcast"])
    page.click("#rows tr:last-child")
    expect(page.locator("#facts")).to_contain_text("overcast")
    rows = list(csv.DictReader(io.StringIO(download_file(page, "#save-all-csv")[1].decode())))
    assert [row["status"] for row in rows] == ["ok", "error", "ok"]
    assert [row["source"] for row in rows[:2]] == ["'=clear.jpg", "corrupt.jpg"]
    assert list(rows[0]) == [name for name in FIELDS if name != "forecast"]
    assert float(rows[2]["cloud_cover"]) == skygauge.analyze(tmp_path / 'over,"cast.jpg').cloud_cover


def test_page_analyzes_dropped_directory(page, tmp_path):
    write_test_photos(tmp_path / "night" / "part", 13)
    (tmp_path / "night" / "notes.txt").write_text("skipped")
    (tmp_path / "night" / "._0000.jpg").write_text("hidden")
    drop_paths(page, tmp_path / "night")
    expect(page.locator("#status")).to_have_text("13 of 13 files done, 1 file of another type skipped")
    page.click("#rows tr:last-child")  # its preview is requested only now
    expect(page.locator("#name")).to_have_text("night/part/0012.jpg")
    assert page.inner_text("#cover") == f"{skygauge.analyze(tmp_path / 'night/part/0012.jpg').cloud_cover:.0%}"


def test_page_shows_progress_and_cancels(page, photo, tmp_path):
    page.route("**/analyze?*", lambda route: route.continue_() if b"first" in route.request.post_data_buffer else None)
    files = [{"name": name, "mimeType": "image/jpeg", "buffer": b"text"} for name in ("first.jpg", "second.jpg")]
    page.set_input_files("#file", files)
    expect(page.locator("#status")).to_have_text("1 of 2 files done, 1 failed (first.jpg)")
    assert 0.5 <= page.evaluate("document.getElementById('progress').value") < 1
    with page.expect_event("requestfailed"):
        page.click("#cancel")
    expect(page.locator("#rows tr").last).to_contain_text("not analysed")
    expect(page.locator("#progress")).to_be_hidden()


def test_page_downloads_mask_and_overlay_of_each_kind(page, photo, video_path, scene_path):
    show_file(page, photo)
    name, content = download_file(page, "#save-mask")
    assert name == "sky-mask.png"
    assert np.array_equal(Image.open(io.BytesIO(content)), skygauge.analyze(photo).labels)
    assert Image.open(io.BytesIO(download_file(page, "#save-overlay")[1])).size == (640, 400)
    assert json.loads(download_file(page, "#save")[1])[0].keys() == set(FIELDS)
    show_file(page, video_path)
    assert len(zipfile.ZipFile(io.BytesIO(download_file(page, "#save-mask")[1])).namelist()) == 3
    name, content = download_file(page, "#save-overlay")
    assert name == "clip-overlay.mp4"
    assert len(list(av.open(io.BytesIO(content)).decode())) == 3
    show_file(page, scene_path)
    name, content = download_file(page, "#save-mask")
    assert name.endswith("-mask.nc")
    assert content.startswith(b"\x89HDF")
    assert download_file(page, "#save-overlay")[1].startswith(b"\x89PNG")


def test_page_shows_video_summary_first_and_applies_step_and_interval(page, video_path):
    show_file(page, video_path)
    summary = read_definitions(page, "#summary")
    speed, direction = summary["Cloud motion"].split(" px/s ")
    assert float(speed) == pytest.approx(10, rel=0.1)
    assert direction == "toward the right of the image"
    rotation = page.get_attribute("#summary .arrow path", "transform")
    assert float(rotation.removeprefix("rotate(").removesuffix(")")) == pytest.approx(90, abs=5)
    assert summary["Duration"] == "2 s 3 samples"
    assert page.locator("#summary").bounding_box()["y"] < page.locator("#pictures").bounding_box()["y"]
    assert "Cloud motion" in read_definitions(page, "#facts")
    assert {"0%", "100%", "Cloud cover", "Time since the first frame (s)"} <= set(
        page.locator("#chart text").all_text_contents()
    )
    page.get_by_label("Video step").fill("2")
    page.get_by_label("Time-lapse interval").fill("30")
    page.click("#apply")
    expect(page.locator("#summary")).to_contain_text("10 min2 samples")


def test_page_shows_timeline_of_satellite_stack(page, stack_path):
    show_file(page, stack_path)
    assert read_definitions(page, "#summary")["Duration"] == "10 min 2 samples"
    assert download_file(page, "#save-mask")[0] == "stack-mask.nc"


def test_page_keeps_image_and_values_on_same_frame_when_previews_are_thinned(page, video_path, monkeypatch):
    monkeypatch.setattr(handlers, "MAX_VIDEO_PREVIEWS", 3)
    page.get_by_label("Video step").fill("0.4")
    with page.expect_response("**/analyze?*") as response:
        show_file(page, video_path)
    records = {record["frame"]: record for record in response.value.json()}
    assert list(records) == [0, 4, 8, 12, 16, 20]
    page.press("#moment", "Home")
    for frame in (0, 8, 16, 20):
        assert f"frame {frame} (previews of 4 of 6 samples)" in page.inner_text("#clock")
        assert page.get_attribute("#overlay", "src") == records[frame]["overlay"]
        assert page.inner_text("#cover") == f"{records[frame]['cloud_cover']:.0%}"
        page.press("#moment", "ArrowRight")


def test_page_shows_every_message_and_confidence_of_panning_clip(page, tmp_path):
    [still] = make_translating_frames(0, 0, 1, size=(600, 270))
    path = write_video(tmp_path / "pan.mp4", (still[:, 6 * index :][:, :480] for index in range(21)))
    with page.expect_response("**/analyze?*") as response:
        show_file(page, path)
    records = response.value.json()
    assert records[-1]["message"]
    for record in records:
        assert (record["message"] or "") in page.inner_text("#messages")
    page.press("#moment", "End")
    assert page.inner_text("#frame-message") == records[-1]["message"]
    assert read_definitions(page, "#facts")["Motion confidence"] == f"{records[-1]['motion_confidence']:.0%}"


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("com.apple.quicktime.creationdate", "2025-06-21T21:15:00+0200", "2025-06-21 21:15:00 UTC+02:00"),
        ("creation_time", "2025-06-21T19:15:00Z", "2025-06-21 19:15:00 UTC"),
    ],
)
def test_page_shows_time_zone(key, value, expected, page, video_path, tmp_path):
    path = tmp_path / "phone.mov"
    with av.open(video_path) as source, av.open(path, "w", options={"movflags": "use_metadata_tags"}) as output:
        output.metadata[key] = value
        stream = output.add_stream_from_template(source.streams.video[0])
        packet = next(source.demux())
        packet.stream = stream
        output.mux(packet)
    show_file(page, path)
    assert read_definitions(page, "#facts")["Taken"] == expected


def test_page_shows_genus_sun_stars_and_forecast(page, service, photo):
    record = service.post("/analyze?preview=true", files={"file": photo.read_bytes()}).json()
    record |= {
        "time": "2025-06-21T12:00:00",
        "cloud_genus": "Ac",
        "cloud_genus_probability": 0.81,
        "star_count": 1234,
        "sun_azimuth": 200.0,
        "sun_elevation": 35.2,
        "sun_x": 120.4,
        "sun_y": 80.0,
        "sun_occlusion": 0.25,
        "sky_view_factor": 0.735,
        "forecast": [{"lead_min": 5.0, "cloud_cover": 0.6, "sun_occlusion": 0.9}],
    }
    page.route("**/analyze?*", lambda route: route.fulfill(json=record))
    show_file(page, photo)
    expected = {
        "Cloud genus": "Altocumulus 81% probability",
        "Stars": "1,234",
        "Sun": "35° elevation SSW (200°)",
        "Sun in image": "x 120, y 80",
        "Sun occlusion": "25%",
        "Taken": "2025-06-21 12:00:00 (zone unknown)",
    }
    assert expected.items() <= read_definitions(page, "#facts").items()
    assert " ".join(page.inner_text("#forecast").split()) == "Forecast +5 min Cloud cover 60% Sun occlusion 90%"
    [row] = csv.DictReader(io.StringIO(download_file(page, "#save-csv")[1].decode()))
    assert (row["cloud_cover_5min"], row["sun_occlusion_5min"]) == ("0.6", "0.9")


def test_page_says_that_token_is_wrong(page, start_service, photo):
    with start_service(token="sécret") as client:
        page.goto(str(client.base_url))
        page.set_input_files("#file", photo)
        expect(page.locator("#status")).to_contain_text("requires a token")
        page.fill("#token", "other")
        page.press("#token", "Enter")
        expect(page.locator("#status")).to_contain_text("The token is wrong")
        page.fill("#token", "sécret")
        page.press("#token", "Enter")
        expect(page.locator("#result")).to_be_visible()
        expect(page.locator("#unlock")).to_be_hidden()


def test_docs_page_sends_file_and_shows_curl_line_and_schema(page, service, photo):
    path = photo.rename(photo.with_name("it's, a sky.jpg"))
    page.goto(str(service.base_url.join("/docs")))
    page.set_input_files("#analyze [type=file]", path)
    page.select_option("#analyze [name=lens]", "equirect")
    page.click("#analyze button")
    record = json.loads(page.inner_text("#analyze .response pre"))
    assert record["cloud_cover"] == skygauge.analyze(path, lens="equirect").cloud_cover
    page.set_input_files("#mask [type=file]", path)
    page.click("#mask button")
    expect(page.locator("#mask .response img")).to_have_js_property("naturalWidth", 640)
    rows = [
        row.all_inner_texts()
        for row in (page.locator("#schemas section").first.locator(f"td:nth-child({column})") for column in (1, 2, 3))
    ]
    assert rows[0] == list(FIELDS)
    assert rows[1][FIELDS.index("cloud_cover")] == "number | null"
    assert all(rows[2])
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    program, *arguments = shlex.split(page.inner_text("#analyze .curl"))
    output = subprocess.check_output([program, "--noproxy", "*", *arguments], cwd=path.parent)
    assert json.loads(output) == record
