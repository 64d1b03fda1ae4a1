"""All requests go to S3 servers that these tests start on the loopback interface."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

from skygauge.core.errors import UsageError
from skygauge.goes.study import download
from tests.synthetic.satellite import START, format_noaa_name

FETCH = ["goes", "fetch", "--start", "2025-06-01T18:00", "--end", "2025-06-01T21:00", "--out", "raw"]
EXPECTED_NAMES = {
    format_noaa_name(product, START + timedelta(minutes=minutes)) for product in ("CMIP", "ACM") for minutes in (5, 60)
}


@pytest.fixture(scope="module")
def endpoint():
    """NOAA's layout on a server that lists five keys per page, which also stands in for NOAA's own endpoint."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "5")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        url = "http://{}:{}".format(*server.get_host_and_port())
        patch.setattr(download, "NOAA_ENDPOINT", url)
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id="test", aws_secret_access_key="test"
        )
        client.create_bucket(Bucket="noaa-goes19", ACL="public-read")
        for start in (START + timedelta(minutes=minutes) for minutes in (0, 5, 60, 65)):
            files = [("ABI-L2-CMIPC", format_noaa_name("CMIP", start, band=band)) for band in (1, 2, 3, 4, 5, 13)]
            if start != START:
                files.append(("ABI-L2-ACMC", format_noaa_name("ACM", start)))
            for prefix, name in files:
                key = f"{prefix}/{start:%Y/%j/%H}/{name}"
                client.put_object(Bucket="noaa-goes19", Key=key, Body=name.encode(), ACL="public-read")
        assert client.list_objects_v2(Bucket="noaa-goes19")["IsTruncated"]
        yield url
        server.stop()


def test_fetch_prefers_scans_with_mask_and_resumes(cli, endpoint):
    assert "20:00: NOAA has no such scene" in cli(*FETCH, "--endpoint", endpoint).err
    assert {path.name for path in Path("raw").iterdir()} == EXPECTED_NAMES
    Path("raw", min(EXPECTED_NAMES)).write_text("truncated")
    assert "1 of them new" in cli(*FETCH, "--endpoint", endpoint).err
    assert all(path.read_text() == path.name for path in Path("raw").iterdir())


def test_fetch_ignores_endpoint_of_environment(cli, endpoint, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"{endpoint}/private-store")
    cli(*FETCH)
    assert {path.name for path in Path("raw").iterdir()} == EXPECTED_NAMES


def test_fetch_reports_missing_bucket(cli, endpoint):
    assert "has no bucket noaa-goes18" in cli(*FETCH, "--satellite", 18, "--endpoint", endpoint, status=1).err


@pytest.mark.parametrize(
    ("name", "day", "expected"),
    [
        ("east", "2017-11-30", 16),
        ("east", "2025-04-06", 16),
        ("east", "2025-04-08", 19),
        ("west", "2018-10-24", 17),
        ("West", "2024-01-01", 18),
        ("G16", "2017-07-11", 16),
    ],
)
def test_resolve_satellite_depends_on_date(name, day, expected):
    assert download.resolve_satellite(name, datetime.fromisoformat(day).replace(tzinfo=UTC)) == expected


@pytest.mark.parametrize(("name", "day", "satellite"), [("east", "2017-11-29", 16), ("west", "2018-10-23", 17)])
def test_resolve_satellite_rejects_checkout_position(name, day, satellite):
    with pytest.raises(UsageError, match=f"89.5 W.*--satellite {satellite}"):
        download.resolve_satellite(name, datetime.fromisoformat(day).replace(tzinfo=UTC))
