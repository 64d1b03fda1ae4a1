"""The ordered analysis of many files, on local threads or on a cluster."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

from skygauge.core.cluster import Cluster
from skygauge.core.errors import InputError
from skygauge.core.parallel import map_in_order, map_in_threads
from skygauge.media.series import SeriesEntry, order_series
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.outputs import AnalysisTask, write_outputs, write_video_outputs
from skygauge.pipeline.result import Sky
from skygauge.pipeline.sequence import analyze_series, analyze_video
from skygauge.pipeline.settings import Settings

PHOTO_BATCH_SIZE = 16  # for a GPU, or for one message to a cluster

Results = Iterator[tuple[AnalysisTask, Sky]]


def analyze_files(analyzer: Analyzer, tasks: Iterable[AnalysisTask], cluster: Cluster | None = None) -> Results:
    """Yield each record with its task, in input order. A video yields several consecutive records."""
    runs = itertools.groupby(tasks, key=lambda task: task.media.is_video)
    if cluster:
        jobs = (job for is_video, run in runs for job in batched(run, 1 if is_video else PHOTO_BATCH_SIZE))
        run_job = partial(_run_on_worker, analyzer.settings, analyzer.model.identity, os.getcwd())
        yield from itertools.chain.from_iterable(
            map_in_order(cluster.executor, run_job, jobs, cluster.max_pending_jobs)
        )
        return
    for is_video, run in runs:
        if is_video:
            for task in run:
                yield from _analyze_video_task(analyzer, task)
        else:
            yield from itertools.chain.from_iterable(
                map_in_threads(partial(_analyze_photo_tasks, analyzer), _batch_tasks(analyzer, run))
            )


def order_series_tasks(analyzer: Analyzer, tasks: Sequence[AnalysisTask]) -> list[tuple[AnalysisTask, SeriesEntry]]:
    """Return one camera's photos in order of capture."""
    by_path = {task.media.path: task for task in tasks}
    entries = order_series(by_path, interval=analyzer.settings.interval, zone=analyzer.settings.camera.zone)
    return [(by_path[entry.path], entry) for entry in entries]


def analyze_ordered(analyzer: Analyzer, series: Sequence[tuple[AnalysisTask, SeriesEntry]]) -> Results:
    """Yield the records of a series, with motion between its photos."""
    for (task, _), sky in zip(series, analyze_series(analyzer, (entry for _, entry in series)), strict=True):
        yield task, write_outputs(task, sky)


def analyze_as_series(analyzer: Analyzer, tasks: Iterable[AnalysisTask]) -> Results:
    """Yield the records of all photos as one series, and then those of the videos."""
    tasks = list(tasks)
    yield from analyze_ordered(
        analyzer, order_series_tasks(analyzer, [task for task in tasks if is_series_member(task)])
    )
    yield from analyze_files(analyzer, (task for task in tasks if not is_series_member(task)))


def is_series_member(task: AnalysisTask) -> bool:
    """Return whether a file can be part of a series."""
    return not (task.media.is_video or task.media.error_message)


def _batch_tasks(analyzer: Analyzer, tasks: Iterable[AnalysisTask]) -> Iterator[Sequence[AnalysisTask]]:
    return batched(tasks, 1 if analyzer.settings.device == "cpu" else PHOTO_BATCH_SIZE)  # no gain on a CPU


def _analyze_video_task(analyzer: Analyzer, task: AnalysisTask, directory: str = "") -> Results:
    results = analyze_video(analyzer, os.path.join(directory, task.media.path), task.media.path)
    return ((task, sky) for sky in write_video_outputs(task, results))


def _analyze_photo_tasks(
    analyzer: Analyzer, tasks: Sequence[AnalysisTask], directory: str = ""
) -> list[tuple[AnalysisTask, Sky]]:
    frames, results = {}, {}
    for index, task in enumerate(tasks):
        try:
            if task.media.error_message:
                raise InputError(task.media.error_message)
            frames[index] = analyzer.read_frame(os.path.join(directory, task.media.path), task.media.path)
        except InputError as error:
            results[index] = analyzer.make_error_record(task.media.path, error)
    results |= zip(frames, analyzer.analyze_frames(list(frames.values())), strict=True)
    return [(task, write_outputs(task, results[index])) for index, task in enumerate(tasks)]


def _run_on_worker(
    settings: Settings, identity: str, directory: str, tasks: Sequence[AnalysisTask]
) -> list[tuple[AnalysisTask, Sky]]:
    """Analyse `tasks` on a cluster worker. Relative paths are resolved against the client's `directory`."""
    analyzer = Analyzer(settings)
    analyzer.model.check_identity(identity)
    if tasks[0].media.is_video:
        results: Iterable[tuple[AnalysisTask, Sky]] = _analyze_video_task(analyzer, tasks[0], directory)
    else:
        results = (
            result
            for group in _batch_tasks(analyzer, tasks)
            for result in _analyze_photo_tasks(analyzer, group, directory)
        )
    return [(task, replace(sky, pixels=None, cie_fit=None, motion=None, nowcast=None)) for task, sky in results]
