"""The report's sample overlays and atlas."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skygauge.archive.store import Store
from skygauge.atlas.embedding import MIN_POINTS, build_atlas, load_atlas
from skygauge.atlas.inputs import get_descriptor_space
from skygauge.atlas.migration import migrate_record
from skygauge.atlas.plots import AtlasPlotData, plot_atlas
from skygauge.core.arrays import Array
from skygauge.core.record import Record
from skygauge.drawing.overlay import encode_data_url
from skygauge.media.file_types import detect_file_type
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.sequence import analyze_video
from skygauge.plotting.figures import encode_figure_url
from skygauge.report.keograms import PHOTO_COLUMNS, locate_unchanged_file

MAX_ATLAS_POINTS = 3000
_ATLAS_SIZE_IN = (4.4, 3.2)  # at which the legend is legible across a phone's width
_SAMPLE_PIXELS = 560 * 380
_MAX_ATTEMPTS = 20  # for each sample
_COVER_TOLERANCE = 0.05


@dataclass(frozen=True)
class Sample:
    """An overlay as a data URL, with its file's name and its record's time."""

    url: str
    name: str
    time: str | None


def create_samples(store: Store, analyzer: Analyzer, rows: Array, count: int) -> Iterator[Sample]:
    """Yield up to `count` overlays of `TimeSeries` rows, from the clearest to the cloudiest.

    A frame is used only if `analyzer` still gives its stored cover. Of a video, only the first frame is used.
    """
    rows = rows[np.isfinite(rows["cloud_cover"]) & (rows["frame"] == 0)]
    for part in np.array_split(rows[np.argsort(rows["cloud_cover"])], count):
        for row in np.roll(part, len(part) // 2)[:_MAX_ATTEMPTS]:
            time, *file = store.select_record(("time", *PHOTO_COLUMNS), int(row["record_id"]))
            if (path := locate_unchanged_file(store, *file)) is None:
                continue
            is_video = detect_file_type(path) == "video"
            sky = next(analyze_video(analyzer, path))[0] if is_video else analyzer.analyze_photo(path)
            if sky.cloud_cover is None or abs(sky.cloud_cover - row["cloud_cover"]) > _COVER_TOLERANCE:
                continue
            if (overlay := sky.overlay(pixels=_SAMPLE_PIXELS)) is not None:
                yield Sample(encode_data_url(overlay, _SAMPLE_PIXELS), os.path.basename(file[1] or ""), time)
                break


def render_atlas(store: Store, record_ids: Array) -> str | None:
    """Return an even sample of the records on the atlas as a data URL, or None if too few have a descriptor."""
    columns = ("source", "time", "model", "cloud_cover", "condition", "motion_px_s", "descriptor")
    records = []
    for record_id in np.sort(record_ids)[:: len(record_ids) // MAX_ATLAS_POINTS + 1].tolist():
        values = dict(zip(columns, store.select_record(columns, record_id), strict=True))
        if values["descriptor"]:
            records.append(Record(**values | {"descriptor": json.loads(values["descriptor"])}))
    if not records:
        return None
    spaces = {model: get_descriptor_space(store, model) for model in {record.model for record in records}}
    migrated = [migrate_record(record, spaces[record.model]) for record in records]
    latest_space = migrated[-1][1]
    records = [record for record, space in migrated if space == latest_space]
    reference = load_atlas()
    if latest_space == reference.space:
        plot_data = AtlasPlotData(reference.embed_records(records, latest_space), records, reference)
    elif len(records) >= MIN_POINTS:
        plot_data = AtlasPlotData(build_atlas(records, latest_space), records)
    else:
        return None
    return encode_figure_url(plot_atlas(plot_data, with_paths=False, size=_ATLAS_SIZE_IN))
