"""Live frames, and camera servers on loopback."""

import io
import itertools
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import ExifTags, Image

from skygauge.core.record import Record
from skygauge.live.alerts import Observation
from tests.synthetic.photos import render_test_scene

CLEAR, OVERCAST = 0.0, 1.0
_noise_seeds = itertools.count()


def render_live_frame(cover):
    """Return an RGB scene with new sensor noise, so that no two calls look like a frozen camera."""
    rgb = render_test_scene((320, 200), cover).rgb
    noise = np.random.default_rng(next(_noise_seeds)).normal(0, 1.5, rgb.shape)
    return (rgb + noise).clip(0, 255).astype(np.uint8)


def encode_jpeg(rgb, capture_time=None, **options):
    exif = Image.Exif()
    if capture_time:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
    Image.fromarray(rgb).save(content := io.BytesIO(), "JPEG", quality=95, exif=exif, **options)
    return content.getvalue()


def encode_live_jpeg(cover, capture_time=None):
    return encode_jpeg(render_live_frame(cover), capture_time)


def make_observation(cover, *, uncertainty=0.02, age_s=0.0, is_latest=True, **fields):
    record = Record(cloud_cover=cover, uncertainty=uncertainty, **fields)
    return Observation(record=record, age_s=age_s, is_latest=is_latest)


class CameraHandler(BaseHTTPRequestHandler):
    def send_content(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_camera(respond, certificate=None):
    """Yield the host:port of a server that calls `respond(handler)` for each GET. `certificate` enables TLS."""

    class Handler(CameraHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                respond(self)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_certificate(path, subject_alt_name="IP:127.0.0.1"):
    """Write a self-signed certificate to `path`, and its key beside it."""
    key_options = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", "/CN=camera", "-addext", f"subjectAltName={subject_alt_name}"]
    files = ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run(["openssl", "req", "-x509", *key_options, *names, *files], check=True, capture_output=True)
    return path
