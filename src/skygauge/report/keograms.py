"""Each night's keogram, with the cloud cover on the same time axis."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skygauge.archive.relocation import locate_file
from skygauge.archive.store import Store
from skygauge.core.arrays import RGB, Array
from skygauge.core.errors import InputError
from skygauge.core.parallel import map_in_threads
from skygauge.drawing.keogram import KEOGRAM_HEIGHT, extract_keogram_column
from skygauge.media.photos import read_photo
from skygauge.report.axes import Tick, TimeAxis
from skygauge.report.charts import Curve, create_bands, create_curve, encode_image_url
from skygauge.report.periods import ASTRONOMICAL_DARKNESS_DEG, Period
from skygauge.report.time_series import TimeSeries

PHOTO_COLUMNS = ("path", "source", "size")
KEOGRAM_WIDTH = 300
MAX_NIGHTS = 400  # some 10 kB of page each
MAX_DECODED_PHOTOS = 10_000  # for each camera's records of format 1, which have no stored column
_DECODE_PIXELS = 160 * 120
_MAX_FINAL_HOLD_S = 300  # so that a night's last frame does not extend into the morning
_MAX_GAIN = 4.0
_WHITE_LEVEL = 220  # that the brightest percentile is raised to
_GAP_COLOR = (230, 234, 240)


@dataclass(frozen=True)
class NightChart:
    """One night. `keogram_url` and `stars` are None without data; `darkness` is SVG path data in `cover`'s box."""

    night: Period
    ticks: list[Tick]
    keogram_url: str | None
    cover: Curve
    darkness: str
    stars: Curve | None
    max_star_count: float


class KeogramReader:
    """Builds keograms from stored columns or, up to `MAX_DECODED_PHOTOS`, from the photos."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._decoded_count = 0

    def read_keogram(self, axis: TimeAxis) -> RGB | None:
        """Return an image of shape (`KEOGRAM_HEIGHT`, bins, 3), or None if no frame is available."""
        record_ids = np.where(axis.bin_rows >= 0, axis.rows["record_id"][axis.bin_rows], -1).tolist()
        columns = self._read_columns(set(record_ids) - {-1})
        has_column = np.array([columns.get(record_id) is not None for record_id in record_ids])
        if not has_column.any():
            return None
        content = b"".join(columns.get(record_id) or b"" for record_id in record_ids)
        pixels = np.frombuffer(content, np.uint8).reshape(-1, KEOGRAM_HEIGHT, 3).swapaxes(0, 1)
        gain = np.clip(_WHITE_LEVEL / max(1.0, float(np.percentile(pixels, 99))), 1, _MAX_GAIN)
        keogram = np.full((KEOGRAM_HEIGHT, len(record_ids), 3), _GAP_COLOR, np.uint8)
        keogram[:, has_column] = np.minimum(pixels * gain, 255).round()
        return keogram

    def _read_columns(self, record_ids: set[int]) -> dict[int, bytes | None]:
        columns = {}
        paths = {}
        may_decode = self._decoded_count < MAX_DECODED_PHOTOS
        for record_id in record_ids:
            columns[record_id], *file = self._store.select_record(("keogram_column", *PHOTO_COLUMNS), record_id)
            if columns[record_id] is None and may_decode and (path := locate_unchanged_file(self._store, *file)):
                paths[record_id] = path
        self._decoded_count += len(paths)
        return columns | dict(zip(paths, map_in_threads(_decode_column, paths.values()), strict=True))


def locate_unchanged_file(store: Store, path: bytes, source: str | None, size: int | None) -> str | None:
    """Return the location of a stored file, given its `PHOTO_COLUMNS`, or None if it is gone or was overwritten."""
    location = None if size is None else locate_file(store, path, source)
    return location if location and os.path.getsize(location) == size else None


def _decode_column(path: str) -> bytes | None:
    try:
        return extract_keogram_column(read_photo(path, pixels=_DECODE_PIXELS).rgb)
    except InputError:  # includes videos
        return None


def create_night_charts(store: Store, series: TimeSeries, nights: Sequence[Period]) -> Iterator[NightChart]:
    """Yield the charts of the last `MAX_NIGHTS` of `nights`, latest first."""
    reader = KeogramReader(store)
    for night in nights[::-1][:MAX_NIGHTS]:
        axis = TimeAxis(series, night.row_indices[0], night.row_indices[-1], KEOGRAM_WIDTH, _MAX_FINAL_HOLD_S)
        keogram = reader.read_keogram(axis)
        star_counts: Array = axis.resample(axis.rows["star_count"])
        max_star_count = float(np.nanmax(star_counts, initial=0))
        yield NightChart(
            night=night,
            ticks=axis.compute_ticks(),
            keogram_url=None if keogram is None else encode_image_url(keogram, "jpeg"),
            cover=create_curve(axis.resample(axis.rows["cloud_cover"])),
            darkness=create_bands(axis.resample(axis.rows["sun_elevation"]) < ASTRONOMICAL_DARKNESS_DEG),
            stars=create_curve(star_counts / max_star_count) if max_star_count else None,
            max_star_count=max_star_count,
        )
