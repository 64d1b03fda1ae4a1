"""The workflow of `skygauge analyze`: find files, analyse them, write their outputs, and store and export records."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from skygauge.core.cluster import Cluster, ClusterError, connect_cluster
from skygauge.core.errors import UsageError, require_extras
from skygauge.core.files import PathLike
from skygauge.core.record import MaskFormat, Record
from skygauge.media.discovery import MediaFile, find_media
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.batch import analyze_as_series, analyze_files
from skygauge.pipeline.outputs import OutputAllocator
from skygauge.pipeline.settings import Options, create_settings


@dataclass(kw_only=True)
class ArchiveSummary:
    """What `analyze_archive` did.

    Attributes
    ----------
    new_record_count : int
        Records of the files that were new, changed, failed before, or replaced.
    error_count : int
        Records with status "error" in this run.
    current_file_count : int
        Files that were already stored with this model and these settings.
    other_setup_file_count : int
        Files that are stored with another model or other settings, and whose records were kept.
    empty_directories : list of str
        The directories among `sources` in which no photo or video was found.
    """

    new_record_count: int = 0
    error_count: int = 0
    current_file_count: int = 0
    other_setup_file_count: int = 0
    empty_directories: list[str] = field(default_factory=list)


def analyze_archive(
    sources: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    sequence: bool = False,
    replace: bool = False,
    exclude: str | Iterable[str] = (),
    masks: PathLike | None = None,
    overlays: PathLike | None = None,
    mask_format: MaskFormat = "labels",
    parquet: bool = False,
    scheduler: str | None = None,
    on_record: Callable[[Record], None] | None = None,
    on_skip: Callable[[], None] | None = None,
    **options: Unpack[Options],
) -> ArchiveSummary:
    """Analyse photos, videos and directories into a results directory, as `skygauge analyze --out` does.

    A later call analyses only new, changed and failed files, also after an interrupt or a move of the archive. Read
    the records with `read_results` or `to_dataframe`.

    Parameters
    ----------
    sources : path-like or iterable of path-like
        Photos, videos, and directories, which are searched recursively.
    out : path-like, optional
        The directory for results.sqlite and results.csv. Without it nothing is stored, and every file is analysed.
    sequence : bool, default False
        Treat the photos as one camera's series, and measure motion between them.
    replace : bool, default False
        Analyse again the files that are stored with another model or other settings. Otherwise their records stay.
    exclude : str or iterable of str, default ()
        Glob patterns of files and directories to omit.
    masks, overlays : path-like, optional
        Directories for each frame's mask and each file's overlay.
    mask_format : {"labels", "sky", "cloud", "alpha"}, default "labels"
    parquet : bool, default False
        Also write results.parquet. Needs the `parquet` extra.
    scheduler : str, optional
        The address of a Dask scheduler to run on. Needs the `dask` extra.
    on_record : callable, optional
        Called with each record as it is produced.
    on_skip : callable, optional
        Called, without arguments, for each stored file that needs no analysis.
    **options
        The keywords of `skygauge.analyze_many`.

    Returns
    -------
    ArchiveSummary

    Raises
    ------
    UsageError
        If an option is invalid. A file that cannot be read gives an error record instead.
    SkygaugeError
        If the store cannot be written or the cluster is lost. The finished files stay stored.
    """
    for name, is_set in (("parquet", parquet), ("replace", replace)):
        if is_set and out is None:
            raise UsageError(f"--{name} needs --out, the results directory.")
    if sequence and scheduler:
        raise UsageError("--sequence analyses photos in order on one machine, and cannot be used with --scheduler.")
    if parquet:
        require_extras("parquet")
    analyzer = Analyzer(create_settings(**options))
    allocator = OutputAllocator(Path(masks) if masks else None, Path(overlays) if overlays else None, mask_format)
    summary = ArchiveSummary()
    media_files = _find_media_files(
        [sources] if isinstance(sources, str | os.PathLike) else sources,
        [path for path in [analyzer.settings.camera.mask] if path],
        [exclude] if isinstance(exclude, str) else list(exclude),
        summary.empty_directories,
    )

    def consume_records(records: Iterable[Record]) -> int:
        record_count = 0
        for record in records:
            record_count += 1
            if record.status == "error":
                summary.error_count += 1
            if on_record:
                on_record(record)
        return record_count

    if out is None:
        with connect_cluster(scheduler) as cluster:
            records = _analyze_all(analyzer, allocator, media_files, cluster, sequence=sequence)
            summary.new_record_count = consume_records(records)
        return summary

    # Imported here, so that the analysis of one photo does not load SQLite.
    from skygauge.archive.exports import check_exports_replaceable, export_results
    from skygauge.archive.resume import Archive
    from skygauge.archive.store import open_store

    with open_store(Path(out)) as store:
        check_exports_replaceable(store, parquet=parquet)
        archive = Archive(store, analyzer, allocator, is_series=sequence, replace_records=replace, on_skip=on_skip)
        try:
            with connect_cluster(scheduler) as cluster:
                consume_records(archive.update(media_files, cluster))
        except ClusterError as error:
            export_results(store, parquet=parquet)
            raise ClusterError(f"{error} The finished files are stored in {out}; run again to resume.") from error
        export_results(store, parquet=parquet)
    summary.new_record_count = archive.new_record_count
    summary.current_file_count = archive.current_file_count
    summary.other_setup_file_count = archive.other_setup_file_count
    return summary


def _find_media_files(
    sources: Iterable[PathLike], skip: Sequence[Path], exclude: Sequence[str], empty_directories: list[str]
) -> Iterator[MediaFile]:
    """Yield the media files of `sources`, and append the directories that have none to `empty_directories`."""
    for source in dict.fromkeys(os.fspath(path) for path in sources):
        media = None
        for media in find_media([source], skip=skip, exclude=exclude):
            yield media
        if media is None and os.path.isdir(source):
            empty_directories.append(source)


def _analyze_all(
    analyzer: Analyzer,
    allocator: OutputAllocator,
    media_files: Iterable[MediaFile],
    cluster: Cluster | None,
    *,
    sequence: bool,
) -> Iterator[Record]:
    tasks = map(allocator.create_task, media_files)
    results = analyze_as_series(analyzer, tasks) if sequence else analyze_files(analyzer, tasks, cluster)
    return (sky for _, sky in results)
