import base64
import hashlib
import queue
import shutil
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from email.utils import formatdate
from fractions import Fraction
from types import SimpleNamespace

import pytest

from skygauge.core.errors import InputError
from skygauge.live.outages import OutageLogger
from skygauge.live.sources import http, rtsp
from skygauge.live.sources.http_client import CameraClient, create_ssl_context
from skygauge.live.sources.streams import StreamSampler
from skygauge.live.sources.urls import parse_camera_url
from skygauge.pipeline.camera_file import Camera
from tests.synthetic.cameras import CLEAR, OVERCAST, encode_live_jpeg, serve_camera, write_certificate
from tests.synthetic.waiting import find_free_port, is_listening, wait_until

BASIC_AUTHORIZATION = f"Basic {base64.b64encode(b'me:secret').decode()}"


def fetch_content(url, certificate=None):
    with (
        CameraClient(parse_camera_url(url), create_ssl_context(certificate)) as client,
        client.open_response() as reply,
    ):
        return reply.read()


def read_output_text(tmp_path):
    return "".join(path.read_text("latin-1") for path in (tmp_path / "out").iterdir())


def test_http_source_survives_failures_skips_repeats_and_leaks_no_secret(
    create_watch, wait_for_records, tmp_path, caplog
):
    overcast = encode_live_jpeg(OVERCAST)
    bodies = [None, overcast[:2000], overcast, overcast, None, encode_live_jpeg(CLEAR)]

    def respond(handler):
        if handler.headers["Authorization"] != BASIC_AUTHORIZATION or "token=querysecret" not in handler.path:
            return handler.send_content(401)
        body = bodies.pop(0) if len(bodies) > 1 else bodies[0]
        return handler.send_content(200, body) if body else handler.send_content(500)

    with serve_camera(respond) as address:
        url = f"http://me@{address}/password=my_secret/snap.jpg?token=querysecret"
        with create_watch(url, camera_password="secret"):
            wait_for_records(2)
    assert [record.condition for record in wait_for_records(2)] == ["overcast", "clear"]
    assert "status 500" in caplog.text
    assert "secret" not in caplog.text + read_output_text(tmp_path)


def test_http_source_dates_an_image_by_last_modified(start_watch):
    image = encode_live_jpeg(CLEAR)
    headers = {"Last-Modified": formatdate(time.time() - 7200, usegmt=True)}
    with serve_camera(lambda handler: handler.send_content(200, image, headers)) as address:
        watch = start_watch(f"http://{address}/latest.jpg")
        wait_until(lambda: watch.get_status().record)
    assert watch.get_status().reason == "stale"


def test_watch_keeps_apart_urls_that_differ_only_in_their_query(start_watch, wait_for_records):
    images = {"/snap?channel=1": encode_live_jpeg(CLEAR), "/snap?channel=2": encode_live_jpeg(OVERCAST)}
    with serve_camera(lambda handler: handler.send_content(200, images[handler.path])) as address:
        start_watch(*(Camera(name=f"camera {path[-1]}", source=f"http://{address}{path}") for path in images))
        assert len({record.source for record in wait_for_records(2)}) == 2


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
def test_open_response_authenticates_with_digest_after_a_redirect(algorithm):
    def compute_hash(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    def respond(handler):
        header = handler.headers.get("Authorization", "").removeprefix("Digest ")
        fields = urllib.request.parse_keqv_list(urllib.request.parse_http_list(header))
        # RFC 7616, section 3.4.1.
        secret_hash = compute_hash("me", "camera", "p@ss/word")
        request_hash = compute_hash("GET", handler.path)
        expected = compute_hash(
            secret_hash, "abc", fields.get("nc", ""), fields.get("cnonce", ""), "auth", request_hash
        )
        if fields.get("response") != expected:
            challenge = f'Digest realm="camera", nonce="abc", qop="auth", algorithm={algorithm}'
            handler.send_content(401, headers={"WWW-Authenticate": challenge})
        elif handler.path == "/old":
            handler.send_content(302, headers={"Location": "/new?size=1"})
        else:
            handler.send_content(200, b"image")

    with serve_camera(respond) as address:
        assert fetch_content(f"http://me:p%40ss%2Fword@{address}/old") == b"image"
        with pytest.raises(InputError, match="rejected the user name or password"):
            fetch_content(f"http://me:wrong@{address}/old")


@pytest.mark.parametrize(
    ("challenge", "expected"),
    [
        ('Digest realm="a", nonce="b", qop="auth-int"', "Digest challenge"),
        ('Digest realm="a", nonce="b", algorithm=SHA-512-256', "Digest challenge"),
        ('Digest realm="a"', "Digest challenge"),
        ("Digest nonsense", "Digest challenge"),
        ("NTLM", "'ntlm' authentication"),
    ],
)
def test_open_response_names_an_unsupported_challenge(challenge, expected):
    with (
        serve_camera(lambda handler: handler.send_content(401, headers={"WWW-Authenticate": challenge})) as address,
        pytest.raises(InputError, match=expected),
    ):
        fetch_content(f"http://me:secret@{address}/")


def test_open_response_sends_no_password_to_another_server():
    authorizations = []

    def request_login(handler):
        authorizations.append(handler.headers["Authorization"])
        handler.send_content(401, headers={"WWW-Authenticate": 'Basic realm="other"'})

    with (
        serve_camera(request_login) as other,
        serve_camera(lambda handler: handler.send_content(302, headers={"Location": f"http://{other}/"})) as address,
        pytest.raises(InputError, match="not sent to another server"),
    ):
        fetch_content(f"http://me:secret@{address}/")
    assert authorizations == [None]


def test_http_source_names_a_self_signed_certificate_and_trusts_ssl_cert_file(
    create_watch, tmp_path, caplog, monkeypatch
):
    certificate = write_certificate(tmp_path / "camera.pem")
    with serve_camera(lambda handler: handler.send_content(200, b"image"), certificate) as address:
        with create_watch(f"https://{address}/"):
            wait_until(lambda: "self-signed certificate" in caplog.text and "--certificate" in caplog.text)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert fetch_content(f"https://{address}/") == b"image"


def test_create_ssl_context_pins_a_certificate_for_another_host_name(tmp_path):
    certificate = write_certificate(tmp_path / "camera.pem", "DNS:factory.invalid")
    with serve_camera(lambda handler: handler.send_content(200, b"image"), certificate) as address:
        assert fetch_content(f"https://{address}/", certificate) == b"image"
        with pytest.raises(http.httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch_content(f"https://{address}/", write_certificate(tmp_path / "other.pem"))


def test_sample_stream_delivers_the_newest_frame_when_analysis_is_slow():
    delivered = []
    burst_ended = threading.Event()

    def receive(snapshot):
        delivered.append(snapshot.content)
        burst_ended.wait()

    def generate_frames():
        yield b"first"
        wait_until(lambda: delivered)
        yield from (b"skipped", b"skipped", b"newest")
        burst_ended.set()
        wait_until(lambda: len(delivered) == 2)

    StreamSampler("", 0, bytes, receive, OutageLogger("")).sample_stream(generate_frames(), threading.Event())
    assert delivered == [b"first", b"newest"]


@pytest.mark.parametrize("has_content_length", [True, False])
def test_http_source_reads_mjpeg_and_reconnects(create_watch, wait_for_records, monkeypatch, has_content_length):
    monkeypatch.setattr(http, "RECONNECT_DELAY_S", 0.05)
    covers = queue.SimpleQueue()

    def respond(handler):
        handler.send_content(200, b"--frame\r\n", {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        while (cover := covers.get()) is not None:
            image = encode_live_jpeg(cover)
            length = f"Content-Length: {len(image)}\r\n" if has_content_length else ""
            handler.wfile.write(f"Content-Type: image/jpeg\r\n{length}\r\n".encode() + image + b"\r\n--frame\r\n")

    with serve_camera(respond) as address, create_watch(f"http://{address}/video") as watch:
        for cover, expected in ((CLEAR, "clear"), (OVERCAST, "cloud")):
            wait_until(lambda: covers.put(cover) or watch.get_status().reason == expected)  # noqa: B023
            covers.put(None)
    assert {record.status for record in wait_for_records(2)} == {"ok"}


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_http_source_reads_the_mjpeg_server_of_ffmpeg(create_watch, tmp_path):
    (tmp_path / "frame.jpg").write_bytes(encode_live_jpeg(CLEAR))
    url = f"http://127.0.0.1:{find_free_port()}/video"
    source = ["-re", "-loop", "1", "-framerate", "10", "-i", tmp_path / "frame.jpg"]
    server = ["-q:v", "2", "-f", "mpjpeg", "-listen", "1", url]
    with run_process("ffmpeg", "-v", "fatal", *source, *server), create_watch(url) as watch:
        wait_until(lambda: watch.get_status().reason == "clear")


def test_check_stream_lag_raises_when_frames_fall_behind_real_time(monkeypatch):
    arrivals_s = iter([100, 101, 112, 114])
    monkeypatch.setattr(rtsp, "time", SimpleNamespace(monotonic=lambda: next(arrivals_s)))
    packets = rtsp.check_stream_lag(SimpleNamespace(dts=dts, time_base=Fraction(1)) for dts in range(4))
    assert [next(packets).dts for _ in range(3)] == [0, 1, 2]
    with pytest.raises(InputError, match="behind real time"):
        next(packets)


@pytest.fixture
def rtsp_address(tmp_path):
    """The address of a MediaMTX server with Digest authentication."""
    if not shutil.which("mediamtx") or not shutil.which("ffmpeg"):
        pytest.skip("mediamtx and ffmpeg are not both installed")
    port = find_free_port()
    (tmp_path / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nrtspAuthMethods: [digest]\n"
        "rtmp: false\nhls: false\nwebrtc: false\nsrt: false\npaths: {sky: {}}\n"
        "authInternalUsers: [{user: me, pass: 'my@secret', permissions: [{action: publish}, {action: read}]}]\n"
    )
    with run_process("mediamtx", tmp_path / "mediamtx.yml"):
        wait_until(lambda: is_listening(port))
        yield f"127.0.0.1:{port}"


@contextmanager
def run_process(*words):
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def test_rtsp_source_reads_h264_and_reconnects(create_watch, rtsp_address, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(rtsp, "RECONNECT_DELAY_S", 0.1)
    with create_watch(f"rtsp://me@{rtsp_address}/sky", camera_password="my@secret", interval_s=0.3) as watch:
        wait_until(lambda: "404" in caplog.text)
        for cover, expected in ((CLEAR, "clear"), (OVERCAST, "cloud")):
            (tmp_path / "frame.jpg").write_bytes(encode_live_jpeg(cover))
            source = ["-re", "-loop", "1", "-framerate", "20", "-i", tmp_path / "frame.jpg"]
            codec = [
                "-c:v",
                "libx264",
                "-preset",
                "ultrafast",
                "-tune",
                "zerolatency",
                "-g",
                "5",
                "-pix_fmt",
                "yuv420p",
            ]
            target = ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://me:my%40secret@{rtsp_address}/sky"]
            with run_process("ffmpeg", "-v", "error", *source, *codec, *target):
                wait_until(lambda: watch.get_status().reason == expected)  # noqa: B023
    assert "secret" not in caplog.text + read_output_text(tmp_path)
