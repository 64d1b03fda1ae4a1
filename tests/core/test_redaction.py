import os
import random
import string
from pathlib import PurePosixPath

import pytest

from skygauge.core.redaction import redact_secrets

MARKER = "ZQX"  # occurs in every part of a generated secret, and nowhere else


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://admin:secret@host/x.jpg", "http://host/x.jpg"),
        ("RTSP://admin:p@ss/w#rd?@10.0.0.2:554/live", "RTSP://10.0.0.2:554/live"),
        ("https://me@example.org:my secret@[::1]:8443/a.jpg", "https://[::1]:8443/a.jpg"),
        ("mqtt://sky@broker.local", "mqtt://broker.local"),
        ("http://host/cgi?user=a&p=b#c", "http://host/cgi"),
        ("http://host/user=admin_password=my_secret/1.jpg", "http://host/user=admin_password=/1.jpg"),
        ("/home/a/http:/admin:secret@host/x.jpg", "/home/a/http:/host/x.jpg"),
        ("admin:secret@host/x.jpg does not exist.", "host/x.jpg does not exist."),
        ("cam1:123456@192.168.1.2", "192.168.1.2"),
        ("host/snap.cgi?channel=1&api_key=abc", "host/snap.cgi?channel=1&api_key="),
        ("Cannot open 'http://a:b@host/x?t=1'. Retrying.", "Cannot open 'http://host/x'. Retrying."),
        ("http://a:b@one/x and rtsp://c:d@two/y", "http://one/x and rtsp://two/y"),
    ],
)
def test_redact_secrets_removes_credentials(text, expected):
    assert redact_secrets(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "photos/sky@2x.jpg",
        "roof:east@2x.jpg",
        "sky_12:30:00@roof/a.jpg",
        "2026-06-01T12:30@roof/a.jpg",
        "/data/roof:east@site/a.jpg",
        r"C:\Users\me@example.org\sky.jpg",
        "C:/Users/me@example.org/sky.jpg",
        "me@host:photos/a.jpg",
        "data/key=roof/pass=2/monkey=1.jpg",
        "mirror/snap.jpg?t=1700000000",
        "what? #1 & more.jpg",
        "http://host/sky@2x.jpg",
        "tcp://scheduler:8786: no answer from sky@ad18fefbde08",
        "model: sky@ad18fefbde08",
        "s3://noaa-goes16/ABI-L1b-RadC/2020/a.nc",
    ],
)
def test_redact_secrets_keeps_ordinary_text(text):
    assert redact_secrets(text) == text


def generate_secret(rng, separators):
    parts = [MARKER + "".join(rng.choices(string.ascii_lowercase + string.digits, k=2)) for _ in range(4)]
    return "".join(part + rng.choice(separators) for part in parts[: rng.randrange(4)]) + parts[-1]


def test_redact_secrets_removes_any_password_in_any_context():
    rng = random.Random(0)
    for _ in range(3000):
        scheme = rng.choice(["http://", "HTTPS://", "rtsp://", "mqtts://", "custom+tls://", ""])
        host = rng.choice(["camera", "camera.local:8080", "10.0.0.2", "[fe80::1]:554"])
        user = rng.choice(["admin", "cam1", "me@example.org"])
        password = generate_secret(rng, string.punctuation + "é")
        parameter = rng.choice(["", "/password={}", "/u=a_pwd={}_c=1", "/x?token={}", "/x?a=1&other={}"])
        url = f"{scheme}{user}:{password}@{host}" + parameter.format(generate_secret(rng, "_-.!$*+=%~"))
        variants = [url, f"Cannot open {url!r}.", f"{url}: timeout", f"--mqtt={url}", str(PurePosixPath(url))]
        if scheme.startswith("http"):
            variants.append(os.path.abspath(url))
        for text in variants[:4] if scheme.startswith("custom") else variants:
            redacted = redact_secrets(text)
            assert MARKER not in redacted, text
            assert host in redacted, text
            assert redact_secrets(redacted) == redacted, text


def test_redact_secrets_keeps_any_portable_path():
    rng = random.Random(1)
    alphabet = string.ascii_letters + string.digits + " @#&=+-_.,;()'é" * 2  # valid on Windows too
    for _ in range(3000):
        names = ["".join(rng.choices(alphabet, k=rng.randint(1, 12))) for _ in range(rng.randint(1, 4))]
        path = rng.choice(["", "/", "C:/", "../"]) + "/".join(names) + ".jpg"
        assert redact_secrets(path) == path
