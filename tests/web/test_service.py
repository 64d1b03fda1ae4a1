import contextlib
import io
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import av
import httpx
import numpy as np
import pytest
import rasterio
import xarray
from PIL import Image

import skygauge
from skygauge.goes.scenes import read_temperature
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.settings import create_settings
from skygauge.web import handlers
from skygauge.web.middleware import Limits
from skygauge.web.scheduler import LONG_JOB_THREADS
from skygauge.web.uploads import RequestOptions, Upload
from tests.synthetic.image_files import write_fits
from tests.synthetic.photos import encode_test_jpeg
from tests.synthetic.waiting import wait_until

PART_HEADER = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


def post_file(client, route, content, name="sky.jpg", **options):
    return client.post(route, files={"file": (name, content)}, **options)


def start_upload(client, body, content_length):
    """Send a request whose body can be incomplete, and return its open connection."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    head = "POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n"
    connection.sendall(f"{head}Content-Length: {content_length}\r\n\r\n".encode() + body)
    return connection


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def test_routes_return_record_mask_and_overlay_of_photo(service, photo):
    sky = skygauge.analyze(photo)
    content = photo.read_bytes()
    assert post_file(service, "/analyze", content).json() == sky.to_dict() | {"source": "sky.jpg"}
    assert np.array_equal(decode_image(post_file(service, "/mask", content).content), sky.labels)
    cloud_mask = decode_image(post_file(service, "/mask?mask_format=cloud", content).content)
    assert np.array_equal(cloud_mask, 255 * (sky.labels == 2))
    assert decode_image(post_file(service, "/overlay", content).content).shape == (400, 640, 3)
    expected = skygauge.analyze(photo, lens="equirect").to_dict() | {"source": "sky.jpg"}
    assert post_file(service, "/analyze?lens=equirect", content).json() == expected


def test_routes_return_records_masks_and_overlay_of_video(service, video_path):
    video = video_path.read_bytes()
    records = post_file(service, "/analyze?every=1&interval=2&forecast=1,5", video).json()
    assert [lead["lead_min"] for lead in records[2]["forecast"]] == [1, 5]
    assert [record["offset_s"] for record in records] == [0, 20, 40]
    assert records[2]["motion_px_s"] == pytest.approx(0.5, rel=0.1)
    overlay = post_file(service, "/overlay?every=1", video).content
    assert len(list(av.open(io.BytesIO(overlay)).decode())) == 3
    rejected = post_file(service, "/mask", video)
    assert rejected.status_code == 422
    assert "zip=true" in rejected.json()["message"]
    archive = zipfile.ZipFile(io.BytesIO(post_file(service, "/mask?every=2&zip=true", video).content))
    assert archive.namelist() == ["sky_000000.png", "sky_000020.png"]
    assert decode_image(archive.read("sky_000020.png")).shape == (270, 480)


def test_routes_return_record_and_mask_of_satellite_scene(service, scene_path, tmp_path):
    (tmp_path / "mask.nc").write_bytes(post_file(service, "/mask", scene_path.read_bytes()).content)
    expected = float(xarray.load_dataset(tmp_path / "mask.nc").cloud_mask.mean())
    record = post_file(service, "/analyze", scene_path.read_bytes()).json()
    assert record["cloud_fraction"] == pytest.approx(expected, abs=1e-4)


def test_routes_return_each_time_step_of_satellite_stack(service, stack_path, tmp_path):
    content = stack_path.read_bytes()
    records = post_file(service, "/analyze", content).json()
    assert [record["cloud_fraction"] for record in records] == pytest.approx([0.2, 0.7], abs=0.08)
    (tmp_path / "mask.nc").write_bytes(post_file(service, "/mask", content).content)
    fractions = xarray.load_dataset(tmp_path / "mask.nc").cloud_mask.mean(("x", "y")).values
    assert fractions == pytest.approx([record["cloud_fraction"] for record in records], abs=1e-4)
    archive = zipfile.ZipFile(io.BytesIO(post_file(service, "/overlay", content).content))
    assert archive.namelist() == ["sky_000000.png", "sky_000001.png"]


def test_analyze_reads_geotiff_scene_and_tiff_photo(service, scene_path, scene, tmp_path):
    temperature = read_temperature(scene_path)
    height, width = temperature.values.shape
    georeference = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.02, 0, -90, 0, -0.02, 30)}
    path = tmp_path / "scene.tif"
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="float32", **georeference) as file:
        file.write(temperature.values, 1)
    record = post_file(service, "/analyze", path.read_bytes(), name="scene").json()
    assert record["cloud_fraction"] == pytest.approx(0.5, abs=0.1)
    Image.fromarray(scene.rgb).save(tmp_path / "photo.tif")
    record = post_file(service, "/analyze", (tmp_path / "photo.tif").read_bytes()).json()
    assert record["cloud_cover"] == skygauge.analyze(scene.rgb).cloud_cover


def test_analyze_reads_compressed_fits_and_ignores_forecast_for_it(service, scene, tmp_path):
    path = write_fits(tmp_path / "sky.fits.gz", 200 * np.moveaxis(scene.rgb, 2, 0).astype(np.uint16))
    record = post_file(service, "/analyze?forecast=5", path.read_bytes(), name=path.name).json()
    assert record["status"] == "ok"
    assert record == skygauge.analyze(path).to_dict() | {"source": path.name}


def test_routes_answer_for_each_of_several_file_parts(service, video_path):
    photos = [("a.jpg", encode_test_jpeg(0.0)), ("bad.jpg", b"text"), ("../A.png", encode_test_jpeg(1.0))]
    files = [("file", part) for part in photos]
    response = service.post("/analyze?every=2", files=[("file", ("clip.mp4", video_path.read_bytes())), *files])
    assert response.status_code == 200
    assert [(record["source"], record["status"]) for record in response.json()] == [
        ("clip.mp4", "ok"),
        ("clip.mp4", "ok"),
        ("a.jpg", "ok"),
        ("bad.jpg", "error"),
        ("../A.png", "ok"),
    ]
    archive = zipfile.ZipFile(io.BytesIO(service.post("/mask", files=files).content))
    assert archive.namelist() == ["a.png", "A-2.png", "errors.json"]
    assert archive.read("A-2.png") == post_file(service, "/mask", photos[2][1]).content
    assert [record["source"] for record in json.loads(archive.read("errors.json"))] == ["bad.jpg"]


def test_analyze_rejects_bad_uploads_with_reason(service, photo):
    unreadable = post_file(service, "/analyze", str(photo).encode(), name=str(photo))
    assert (unreadable.status_code, unreadable.json()["status"]) == (422, "error")
    assert service.post("/analyze", data={"file": str(photo)}).status_code == 422
    assert post_file(service, "/analyze", b"II*\x00" + bytes(range(200))).status_code == 422
    for query in ("every=-1", "forecast=600", "forecast=soon", "lens=pinhole"):
        response = post_file(service, f"/analyze?{query}", encode_test_jpeg())
        assert response.status_code == 422
        assert query.partition("=")[0] in response.json()["message"]
    Image.new("L", (1100, 1000)).save(large := io.BytesIO(), "PNG")
    for content, reason in ((large.getvalue(), "megapixels"), (bytes(2_100_000), "2 MB")):
        response = post_file(service, "/analyze", content)
        assert response.status_code == 413
        assert reason in response.text
    headers = {"content-type": "multipart/form-data; boundary=x"}
    assert service.post("/analyze", content=iter([PART_HEADER, bytes(2_100_000)]), headers=headers).status_code == 413


def test_receive_uploads_parses_any_chunking_and_deletes_files(start_service, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    headers = {"content-type": "multipart/form-data; boundary=x"}
    field = b'--x\r\nContent-Disposition: form-data; name="note"\r\n\r\nignored\r\n'
    part = PART_HEADER.replace(b'"a"', '"né;空.jpg"'.encode()) + encode_test_jpeg() + b"\r\n"
    body = field + part + b"--x--\r\n"
    with start_service() as client:
        expected = post_file(client, "/analyze", encode_test_jpeg()).json() | {"source": "né;空.jpg"}
        chunks = (bytes(chunk) for chunk in itertools.batched(body, 7))
        assert client.post("/analyze", content=chunks, headers=headers).json() == expected
        for malformed in (part + part[:-100], b"--x\r\nbad header\r\n", field * 1001 + part):
            assert client.post("/analyze", content=malformed, headers=headers).status_code == 400
        with start_upload(client, part + part[:-100], 10**6):
            wait_until(lambda: len(list(tmp_path.glob("*/*"))) == 2)
        wait_until(lambda: not list(tmp_path.glob("*/*")))


def test_analyze_rejects_foreign_origin_without_token(service):
    for origin, expected_status in (("https://example.org", 403), ("http://localhost:3000", 200)):
        response = post_file(service, "/analyze", encode_test_jpeg(), headers={"origin": origin})
        assert response.status_code == expected_status


def test_analyze_distinguishes_missing_and_wrong_token(start_service):
    with start_service(token="secret") as client:
        missing, wrong, correct = (
            post_file(client, "/analyze", encode_test_jpeg(), headers=headers)
            for headers in ({}, {"authorization": "Bearer other"}, {"authorization": "Bearer secret"})
        )
    assert [missing.status_code, wrong.status_code, correct.status_code] == [401, 401, 200]
    assert "requires a token" in missing.json()["detail"]
    assert "wrong" in wrong.json()["detail"]


def test_analyze_returns_408_for_stalled_upload(start_service):
    with start_service(upload_timeout_s=0.05) as client, start_upload(client, PART_HEADER, 999) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")


def test_analyze_returns_503_at_request_limit_and_recovers(start_service):
    with start_service(max_requests=2) as client:
        with contextlib.ExitStack() as stack:

            def is_busy_after_stalled_upload():
                stack.enter_context(start_upload(client, b"", 999))
                return post_file(client, "/analyze", b"text").status_code == 503

            wait_until(is_busy_after_stalled_upload)
            assert client.get("/healthz").status_code == 200
        wait_until(lambda: post_file(client, "/analyze", encode_test_jpeg()).status_code == 200)


def test_analyze_ends_video_at_frame_limit(start_service, video_path):
    with start_service(max_video_frames=2) as client:
        records = post_file(client, "/analyze?every=0.5", video_path.read_bytes()).json()
        assert post_file(client, "/overlay?every=0.5", video_path.read_bytes()).status_code == 422
    assert [(record["frame"], record["status"]) for record in records] == [(0, "ok"), (5, "ok"), (10, "error")]
    assert "limit of 2 sampled frames" in records[-1]["message"]


def test_analyze_ends_video_at_time_limit(start_service, video_path):
    with start_service(max_video_s=-1) as client:
        response = post_file(client, "/analyze", video_path.read_bytes())
    assert response.status_code == 422
    assert "time limit" in response.json()["message"]


def test_handle_upload_stops_decoding_when_cancelled(video_path):
    options = RequestOptions(response_type="record")
    options.is_cancelled.set()
    upload = Upload(video_path, "clip.mp4", "video")
    result = handlers.handle_upload(Analyzer(create_settings()), Limits(), upload, options)
    assert (result.content["status"], result.content["frame"]) == ("error", 0)


def test_scheduler_serves_photos_during_videos_and_cancels_abandoned_videos(
    start_service, video_path, monkeypatch, tmp_path
):
    started, stopped = [], []
    test_ended = threading.Event()

    def analyze_endless_video(analyzer, path, name, *, deadline):
        started.append(path)
        while time.monotonic() < deadline() and not test_ended.wait(0.02):
            pass
        stopped.append(path)
        yield analyzer.make_error_record(name, "stopped"), None

    def count_temporary_files():
        return len(list(tmp_path.glob("*/*")))

    monkeypatch.setattr(handlers, "analyze_video", analyze_endless_video)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    body = PART_HEADER + video_path.read_bytes() + b"\r\n--x--\r\n"
    with start_service(max_video_s=3600) as client, contextlib.ExitStack() as stack:
        stack.callback(test_ended.set)
        running = [stack.enter_context(start_upload(client, body, len(body))) for _ in range(LONG_JOB_THREADS)]
        wait_until(lambda: len(started) == LONG_JOB_THREADS)
        queued = stack.enter_context(start_upload(client, body, len(body)))
        wait_until(lambda: count_temporary_files() == LONG_JOB_THREADS + 1)
        assert post_file(client, "/analyze", encode_test_jpeg()).status_code == 200
        queued.close()
        wait_until(lambda: count_temporary_files() == LONG_JOB_THREADS)
        assert stopped == []
        for connection in running:
            connection.close()
        wait_until(lambda: count_temporary_files() == 0)
        assert len(started) == len(stopped) == LONG_JOB_THREADS


def test_serve_requires_token_for_non_loopback_host(cli):
    assert "--token" in cli("serve", "--host", "0.0.0.0", status=2).err


def test_serve_listens_on_loopback_with_named_model(spawn, photo):
    url = spawn("serve", "--port", "0", "--model", "fast", "--max-megapixels", "0.1").stderr.readline().split()[-1]
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        assert client.base_url.host == "127.0.0.1"
        assert client.get("/healthz").json() == {"status": "ok", "model": skygauge.analyze(photo).model}
        assert post_file(client, "/analyze", photo.read_bytes()).status_code == 413


def test_openapi_matches_responses(service, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    # A random upload conforms to the schema but is not an image, so its rejection is correct.
    options = ["--max-examples", "15", "--seed", "0", "--exclude-checks", "positive_data_acceptance"]
    command = [program, "run", str(service.base_url.join("/openapi.json")), *options]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
