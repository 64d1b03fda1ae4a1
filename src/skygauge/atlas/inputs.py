"""Collection of records with descriptors from results directories, photos, videos and labelled data sets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from skygauge.archive.relocation import locate_file
from skygauge.archive.store import STORE_FILE, Store, open_store
from skygauge.atlas.migration import migrate_record
from skygauge.atlas.thumbnails import MAX_THUMBNAIL_COUNT
from skygauge.core.errors import InputError, UsageError
from skygauge.core.parallel import map_in_threads
from skygauge.core.progress import track_progress
from skygauge.core.record import Record
from skygauge.datasets.index import Sample
from skygauge.datasets.labels import get_known_condition, read_example
from skygauge.media.discovery import find_media
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.batch import analyze_as_series, analyze_files
from skygauge.pipeline.outputs import AnalysisTask
from skygauge.pipeline.result import Sky


@dataclass
class AtlasInputs:
    """The frames of an atlas.

    Attributes
    ----------
    records : list of Record
        The records that have a descriptor, after migration.
    frames : list of (str, int)
        Each record's file path and frame index, for `read_thumbnails`.
    labels : list of str
        Each record's condition according to its data set; empty if it has none.
    error_messages : list of str
        One message per file that could not be analysed.
    spaces : set of str
        The descriptor spaces of `records`.
    """

    records: list[Record] = field(default_factory=list)
    frames: list[tuple[str, int]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)
    spaces: set[str] = field(default_factory=set)

    def add_record(self, record: Record, space: str | None, path: str, label: str = "") -> None:
        """Add `record`, of the file at `path`, if it has a descriptor. `space` is that of its model."""
        if not record.descriptor:
            return
        record, space = migrate_record(record, space)
        self.records.append(record)
        self.frames.append((path, record.frame or 0))
        self.labels.append(label)
        self.spaces.add(space)

    def add_result(self, sky: Sky, space: str | None, label: str = "") -> None:
        """Add a new analysis result without its maps, or its error message."""
        if sky.status == "error":
            self.error_messages.append(f"{sky.source}: {sky.message}")
        else:
            self.add_record(Record(**sky.to_dict()), space, sky.source or "", label)

    def get_space(self) -> str:
        """Return the records' descriptor space. Raises `InputError` if there is none, `UsageError` if several."""
        if not self.records:
            raise InputError("No frame has a descriptor: none shows measurable sky, or the model has no descriptor.")
        if len(self.spaces) > 1:
            raise UsageError(
                f"The records have different descriptors ({', '.join(sorted(self.spaces))}); an atlas takes one."
            )
        return next(iter(self.spaces))


def get_descriptor_space(store: Store, model: str | None) -> str | None:
    """Return the descriptor space of the model with the identity `model`, as recorded in `store`."""
    return store.get_metadata(f"descriptor of {model}")


def collect_atlas_inputs(analyzer: Analyzer, paths: Sequence[Path], *, series: bool = False) -> AtlasInputs:
    """Read the records of the results directories among `paths`, and analyse the other paths.

    Parameters
    ----------
    analyzer : Analyzer
    paths : sequence of Path
        Photos, videos, directories of them, and results directories.
    series : bool, default False
        Treat the photos as one camera's series, and measure motion between them.
    """
    inputs = AtlasInputs()
    results_directories = [path for path in paths if (path / STORE_FILE).is_file()]
    for directory in results_directories:
        with open_store(directory, create=False) as store, store.open_snapshot():
            stored_paths = [path for (path,) in store.select(["path"])]
            get_space = cache(partial(get_descriptor_space, store))
            for record, stored_path in zip(store.iter_records(), stored_paths, strict=True):
                is_shown = record.descriptor and len(inputs.records) < MAX_THUMBNAIL_COUNT
                path = locate_file(store, stored_path, record.source) if is_shown else None
                inputs.add_record(record, get_space(record.model), path or os.fsdecode(stored_path))
    tasks = map(AnalysisTask, find_media(path for path in paths if path not in results_directories))
    analyze = analyze_as_series if series else analyze_files
    for _, sky in track_progress(analyze(analyzer, tasks), "Analysing"):
        inputs.add_result(sky, analyzer.model.descriptor_space)
    return inputs


def collect_labelled_inputs(analyzer: Analyzer, samples: Sequence[Sample]) -> AtlasInputs:
    """Analyse the rows of data sets, and label each with the condition that its data set states or implies."""

    def analyze_sample(sample: Sample) -> tuple[Sky, str]:
        try:
            example = read_example(sample, pixels=analyzer.pixels)
        except InputError as error:
            return analyzer.make_error_record(os.fspath(sample.image), error), ""
        return analyzer.analyze_frames([example.frame])[0], get_known_condition(example)

    inputs = AtlasInputs()
    for sky, label in track_progress(map_in_threads(analyze_sample, samples), "Analysing", len(samples)):
        inputs.add_result(sky, analyzer.model.descriptor_space, label)
    return inputs
