"""Downloads from NOAA's public S3 buckets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from skygauge.core.errors import SkygaugeError, UsageError, format_exception_message
from skygauge.core.files import atomic_write_path
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.goes.filenames import SECTORS, WINDOW_BAND, ProductMetadata, parse_product_name
from skygauge.goes.study.glm import FLASH_WINDOW_S

NOAA_ENDPOINT = "https://s3.us-east-1.amazonaws.com"
# The first day of each satellite at a position, latest first. Before those days, GOES-16 and 17 were at 89.5 W.
POSITIONS = {
    "east": ((date(2025, 4, 7), 19), (date(2017, 11, 30), 16)),
    "west": ((date(2023, 1, 4), 18), (date(2018, 10, 24), 17)),
}
PRODUCTS = {"cmip": "ABI-L2-CMIP", "mcmip": "ABI-L2-MCMIP", "rad": "ABI-L1b-Rad"}
MAX_SCENE_COUNT = 200_000
MIN_STEP = timedelta(seconds=30)
_HOUR = timedelta(hours=1)


@dataclass(frozen=True, kw_only=True)
class DownloadRequest:
    """The scenes to download. `end` is exclusive."""

    start: datetime
    end: datetime
    step: timedelta = _HOUR
    sector: str = "conus"
    satellite: str = "east"
    product: str = "cmip"
    band: int = WINDOW_BAND
    lightning: bool = False
    endpoint: str | None = None  # another S3 server, such as a mirror

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise UsageError(f"end must be after start, got {self.end} and {self.start}.")
        if self.step < MIN_STEP or (self.end - self.start) / self.step > MAX_SCENE_COUNT:
            raise UsageError(f"step must be at least 30 s and give at most {MAX_SCENE_COUNT} scenes, got {self.step}.")
        if self.sector not in SECTORS:
            raise UsageError(f"sector must be one of {', '.join(SECTORS)}, got {self.sector!r}.")
        if self.product not in PRODUCTS:
            raise UsageError(f"product must be one of {', '.join(PRODUCTS)}, got {self.product!r}.")
        if not 1 <= self.band <= 16:
            raise UsageError(f"band must be 1 to 16, got {self.band}.")
        resolve_satellite(self.satellite, self.start)

    def list_times(self) -> list[datetime]:
        """Return the sample times."""
        return [self.start + index * self.step for index in range(-((self.start - self.end) // self.step))]


def resolve_satellite(name: str, time: datetime) -> int:
    """Return a satellite's number: 16 to 19 as given, or the one that was `east` or `west` at `time`."""
    if match := re.fullmatch(r"(?:goes-?|g)?(1[6-9])", name.casefold()):
        return int(match[1])
    if name.casefold() not in POSITIONS:
        raise UsageError(f"satellite must be east, west, or 16 to 19, got {name!r}.")
    for first_day, satellite in POSITIONS[name.casefold()]:
        if time.astimezone(UTC).date() >= first_day:
            return satellite
    raise UsageError(
        f"No GOES-R satellite was {name} on {time:%Y-%m-%d}. GOES-{satellite} was near 89.5 W until {first_day}; "
        f"for its scenes from there, use --satellite {satellite}."
    )


@dataclass(frozen=True)
class DownloadResult:
    """The outcome for one sample time. Without files and without an error, NOAA has no such scene."""

    time: datetime
    files: list[Path]
    download_count: int = 0
    error: str | None = None


@dataclass(frozen=True)
class _RemoteFile:
    key: str
    size: int
    metadata: ProductMetadata


class _Downloader:
    def __init__(self, request: DownloadRequest, directory: Path) -> None:
        import s3fs

        self._request = request
        self._directory = directory
        # An explicit endpoint overrides AWS_ENDPOINT_URL and ~/.aws/config, which point to the user's own store.
        self._endpoint = request.endpoint or NOAA_ENDPOINT
        self._s3 = s3fs.S3FileSystem(
            anon=True,
            endpoint_url=self._endpoint,
            use_listings_cache=False,
            skip_instance_cache=True,
            client_kwargs={"region_name": "us-east-1"},
        )
        self._list_prefix = lru_cache(maxsize=64)(self._request_listing)

    def _request_listing(self, bucket: str, prefix: str) -> list[_RemoteFile]:
        try:
            entries = self._s3.ls(f"{bucket}/{prefix}", detail=True)
        except FileNotFoundError:
            self._check_bucket(bucket)
            return []
        return [
            _RemoteFile(entry["name"], entry["size"], metadata)
            for entry in entries
            if (metadata := parse_product_name(entry["name"].rpartition("/")[2]))
        ]

    def _check_bucket(self, bucket: str) -> None:
        try:
            self._s3.call_s3("list_objects_v2", Bucket=bucket, MaxKeys=1)
        except FileNotFoundError as error:
            raise SkygaugeError(f"{self._endpoint} has no bucket {bucket}. Check --endpoint.") from error

    def _list_range(self, product: str, satellite: int, start: datetime, end: datetime) -> list[_RemoteFile]:
        hour = start.replace(minute=0, second=0, microsecond=0)
        files = []
        while hour < end:
            files += self._list_prefix(f"noaa-goes{satellite}", f"{product}/{hour:%Y/%j/%H}")
            hour += _HOUR
        return sorted((file for file in files if start <= file.metadata.start < end), key=lambda file: file.key)

    def _select_files(self, time: datetime) -> list[_RemoteFile]:
        """Return the files of the first scan at or after `time` that has a mask, or else of the first scan."""
        request = self._request
        sector = SECTORS[request.sector]
        satellite = resolve_satellite(request.satellite, time)
        end = min(time + min(request.step, _HOUR), request.end)
        imagery, masks = (
            {
                file.metadata.start: file
                for file in self._list_range(f"{product}{sector[0]}", satellite, time, end)
                if file.metadata.sector == sector and file.metadata.band in (None, request.band)
            }
            for product in (PRODUCTS[request.product], "ABI-L2-ACM")
        )
        if not imagery:
            return []
        start = min(imagery.keys() & masks.keys() or imagery)
        files = [by_start[start] for by_start in (imagery, masks) if start in by_start]
        if request.lightning:
            margin = timedelta(seconds=FLASH_WINDOW_S)
            files += self._list_range("GLM-L2-LCFA", satellite, start - margin, start + margin)
        return files

    def download_scene(self, time: datetime) -> DownloadResult:
        from aiohttp import ClientError as HttpError
        from botocore.exceptions import BotoCoreError, ClientError, ConnectTimeoutError, EndpointConnectionError
        from fsspec.exceptions import FSTimeoutError

        paths = []
        download_count = 0
        try:
            for file in self._select_files(time):
                path = self._directory / file.key.rpartition("/")[2]
                if not path.exists() or path.stat().st_size != file.size:
                    with atomic_write_path(path) as partial:
                        self._s3.get_file(file.key, str(partial))
                        if partial.stat().st_size != file.size:
                            raise OSError(f"{path.name} arrived truncated")
                    download_count += 1
                paths.append(path)
        except (EndpointConnectionError, ConnectTimeoutError) as error:
            message = f"NOAA's bucket cannot be reached: {format_exception_message(error)}. Run again to resume."
            raise SkygaugeError(message) from error
        except (OSError, BotoCoreError, ClientError, HttpError, FSTimeoutError) as error:
            return DownloadResult(
                time, paths, download_count, f"{format_exception_message(error)}. Run again to resume."
            )
        return DownloadResult(time, paths, download_count)


def download_scenes(request: DownloadRequest, directory: Path, *, workers: int = 8) -> Iterator[DownloadResult]:
    """Download the imagery and the mask of each sample time into `directory`, skipping complete files.

    Raises
    ------
    SkygaugeError
        If the server cannot be reached, or does not have the bucket.
    """
    times = request.list_times()
    results = map_in_threads(_Downloader(request, directory).download_scene, times, threads=workers)
    yield from track_progress(results, "Fetching", len(times))
