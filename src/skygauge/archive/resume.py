"""Incremental analysis: only files that a store does not hold yet are analysed."""

import json
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import groupby, islice

from skygauge.archive.file_state import FileState, StoredFile, get_path_key, read_file_signature
from skygauge.archive.relocation import add_digest, find_moved_files, has_same_content
from skygauge.archive.store import Store
from skygauge.core.cluster import Cluster
from skygauge.core.record import Record
from skygauge.media.discovery import MediaFile
from skygauge.media.series import SeriesEntry
from skygauge.pipeline.analyzer import Analyzer
from skygauge.pipeline.batch import analyze_files, analyze_ordered, is_series_member, order_series_tasks
from skygauge.pipeline.outputs import AnalysisTask, OutputAllocator, get_frame_mask_path, hash_source_path

WARM_UP_FRAMES = 24  # photos analysed again before a series resumes, so that the skyline and the motion are known
_OFFSET_TOLERANCE_S = 1e-3


class _Status(Enum):
    OUTDATED = auto()  # the file is new, has changed or has failed, or `replace_records` applies
    CURRENT = auto()
    OTHER_SETUP = auto()  # the file is unchanged, and stored with another model or other settings


@dataclass(slots=True)
class _Plan:
    task: AnalysisTask
    state: FileState  # taken before the file is read, so a file that changes meanwhile is analysed by the next run
    stored: StoredFile | None
    status: _Status


def format_setup(analyzer: Analyzer, *, is_series: bool = False) -> str:
    """Return the `FileState.setup` of the records that `analyzer` gives. The text is part of the results format."""
    setup = f"{analyzer.model.identity} {analyzer.settings.compute_fingerprint()}"
    return f"{setup} series" if is_series else setup


def save_descriptor_space(store: Store, analyzer: Analyzer) -> None:
    """Record the descriptor space of the analyzer's model, which atlases need to compare stored descriptors."""
    if space := analyzer.model.descriptor_space:
        store.set_metadata(f"descriptor of {analyzer.model.identity}", space)


class Archive:
    """Brings a store up to date with a set of files.

    Parameters
    ----------
    store : Store
    analyzer : Analyzer
    allocator : OutputAllocator
        Assigns the masks and overlays. A stored file that lacks them is analysed for them, and keeps its records.
    is_series : bool, default False
        Analyse the photos as one camera's series, with motion.
    replace_records : bool, default False
        Also analyse the files that are stored with another model or other settings.
    on_skip : callable, optional
        Called for each file that needs no analysis.

    Attributes
    ----------
    new_record_count : int
        Records of new, changed, failed or replaced files.
    current_file_count, other_setup_file_count : int
        Files whose records were kept: with the same model and settings, and with others.
    """

    def __init__(
        self,
        store: Store,
        analyzer: Analyzer,
        allocator: OutputAllocator,
        *,
        is_series: bool = False,
        replace_records: bool = False,
        on_skip: Callable[[], None] | None = None,
    ) -> None:
        self.new_record_count = 0
        self.current_file_count = 0
        self.other_setup_file_count = 0
        self._store = store
        self._analyzer = analyzer
        self._allocator = allocator
        self._is_series = is_series
        self._replace_records = replace_records
        self._on_skip = on_skip
        self._setup = format_setup(analyzer, is_series=is_series)
        self._moved_file_ids: set[int] = set()

    def update(self, media_files: Iterable[MediaFile], cluster: Cluster | None = None) -> Iterator[Record]:
        """Analyse and store those of `media_files` that need it, on `cluster` if given, and yield their records."""
        save_descriptor_space(self._store, self._analyzer)
        # The error of a missing or unreadable directory has no file whose records would replace it.
        self._store.delete_errors(file for file in self._store.find_files("failed") if os.path.isdir(file.state.path))
        plans: Iterable[_Plan] = map(self._plan_file, media_files)
        if self._is_series:
            plans = list(plans)
            yield from self._update_series([plan for plan in plans if is_series_member(plan.task)])
            plans = [plan for plan in plans if not is_series_member(plan.task)]
        yield from self._update_files(plans, cluster)

    def _plan_file(self, media: MediaFile) -> _Plan:
        size, mtime_ns = read_file_signature(media.path)
        state = FileState(
            get_path_key(media.path, size),
            size=size,
            mtime_ns=mtime_ns,
            setup=self._setup,
            camera=self._analyzer.settings.camera.name,
        )
        versions = self._store.find_files("path = ?", state.path)
        stored = next((file for file in versions if (file.state.size, file.state.mtime_ns) == (size, mtime_ns)), None)
        if stored and stored.has_measurements:
            status = self._get_status(stored, media)
            if status is _Status.OUTDATED or self._is_series:  # a series may still need it analysed again
                state = replace(state, digest=stored.state.digest) if stored.state.digest else add_digest(state)
        else:
            state = add_digest(state)
            stored, status = self._match_content(state, media, versions)
        former_path_hashes = stored.state.former_path_hashes if stored else ""
        if stored and stored.state.path != state.path:
            former_path_hashes = f"{former_path_hashes} {hash_source_path(stored.state.path)}".strip()
        task = self._allocator.create_task(media, former_path_hashes.split())
        state = replace(
            state,
            version=stored.state.version if stored else "",
            outputs=_format_outputs(task),
            former_path_hashes=former_path_hashes,
        )
        if stored and stored.state.path != state.path:
            stored = self._move_file(stored, state, task)
        return _Plan(task, state, stored, status)

    def _match_content(
        self, state: FileState, media: MediaFile, versions: Sequence[StoredFile]
    ) -> tuple[StoredFile | None, _Status]:
        """Return the row and status of a file that has no measurements under its path, size and modification time."""
        for file in versions:
            if has_same_content(file.state, state):
                status = self._get_status(file, media)
                # The digest covers only part of the file, so analysis is repeated wherever that can lose nothing.
                is_repeatable = status is _Status.CURRENT and not file.state.version
                return file, _Status.OUTDATED if is_repeatable else status
        if not any(file.has_measurements for file in versions):
            for file in find_moved_files(self._store, state, media.path):
                if file.id not in self._moved_file_ids:
                    status = self._get_status(file, media)
                    # A capture time may come from the name.
                    is_renamed = os.path.basename(file.state.path) != os.path.basename(state.path)
                    return file, _Status.OUTDATED if is_renamed and status is _Status.CURRENT else status
        # The frames that `watch` stored under this path are history, and a new one does not replace them.
        return next((file for file in versions if not file.state.version), None), _Status.OUTDATED

    def _get_status(self, stored: StoredFile, media: MediaFile) -> _Status:
        """Return the status of a file whose content is that of `stored`."""
        if not stored.has_measurements:  # includes the rows whose records an interrupted commit of format 1 lost
            return _Status.OUTDATED
        setups = {stored.state.setup, self._setup}
        if media.is_video:  # which is analysed in the same way with and without `is_series`
            setups = {setup.removesuffix(" series") for setup in setups}
        if len(setups) > 1:
            return _Status.OUTDATED if self._replace_records else _Status.OTHER_SETUP
        return _Status.OUTDATED if stored.has_errors else _Status.CURRENT

    def _move_file(self, stored: StoredFile, state: FileState, task: AnalysisTask) -> StoredFile:
        """Give a stored file its new path. Its outputs are assumed to have moved with it, if they exist."""
        outputs = stored.state.outputs
        if outputs and state.outputs:
            old_mask, old_overlay, mask_format = json.loads(outputs)
            mask, overlay, _ = json.loads(state.outputs)
            outputs = json.dumps([old_mask and mask, old_overlay and overlay, mask_format])
        moved_state = replace(
            state,
            setup=stored.state.setup,
            offset_s=stored.state.offset_s,
            outputs=outputs,
            camera=stored.state.camera,
        )
        self._moved_file_ids.add(stored.id)
        self._store.stage_update(stored.id, moved_state, task.media.path)
        return replace(stored, state=moved_state)

    def _needs_analysis(self, plan: _Plan) -> bool:
        """Return whether the file's records or outputs are outdated, and count it if its records are kept."""
        if plan.status is _Status.OUTDATED:
            return True
        if plan.status is _Status.CURRENT:
            self.current_file_count += 1
        else:
            self.other_setup_file_count += 1
        assert plan.stored is not None
        if not _are_outputs_current(plan.task, plan.stored.state.outputs):
            return True
        if self._on_skip:
            self._on_skip()
        return False

    def _stage_results(self, plan: _Plan, records: Iterable[Record]) -> Iterator[Record]:
        if plan.status is _Status.OUTDATED:
            for record in self._store.stage_records(plan.state, records):
                self.new_record_count += 1
                yield record
            return
        has_errors = False
        for record in records:
            has_errors |= record.status == "error"
            yield record
        if plan.stored and not has_errors:
            self._store.stage_update(plan.stored.id, replace(plan.stored.state, outputs=plan.state.outputs))

    def _update_files(self, plans: Iterable[_Plan], cluster: Cluster | None) -> Iterator[Record]:
        submitted_plans: deque[_Plan] = deque()

        def submit_tasks() -> Iterator[AnalysisTask]:
            # The results of a file that is named twice in a row could not be told from the frames of one video.
            for task, repeats in groupby(filter(self._needs_analysis, plans), key=lambda plan: plan.task):
                submitted_plans.append(next(repeats))
                yield task

        results = analyze_files(self._analyzer, submit_tasks(), cluster)
        for _, group in groupby(results, key=lambda result: result[0]):
            plan = submitted_plans.popleft()
            # A photo is staged without waiting for the next result, which may never come.
            records = islice((sky for _, sky in group), None if plan.task.media.is_video else 1)
            yield from self._stage_results(plan, records)

    def _update_series(self, unordered_plans: Sequence[_Plan]) -> Iterator[Record]:
        plan_by_path = {plan.task.media.path: plan for plan in unordered_plans}
        series = order_series_tasks(self._analyzer, [plan.task for plan in unordered_plans])
        plans = [plan_by_path[task.media.path] for task, _ in series]
        entries = _continue_stored_offsets(plans, [entry for _, entry in series])
        for plan, entry in zip(plans, entries, strict=True):
            plan.state = replace(plan.state, offset_s=entry.offset_s)
            if plan.status is _Status.CURRENT and not _has_stored_offset(plan):  # a photo was inserted before it
                plan.status = _Status.OUTDATED
        selected = {index for index, plan in enumerate(plans) if self._needs_analysis(plan)}
        # A photo's motion depends on the previous photo, so a successor is stored again if that one could be read.
        successors = {
            index
            for index in range(1, len(plans))
            if (plans[index - 1].status, plans[index].status) == (_Status.OUTDATED, _Status.CURRENT)
        }
        follows_error = False
        for index, record in self._analyze_series_parts(plans, entries, selected | successors):
            plan = plans[index]
            if index in successors and not follows_error:
                plan.status = _Status.OUTDATED
                self.current_file_count -= 1
            follows_error = record.status == "error"
            if index in selected or plan.status is _Status.OUTDATED:
                yield from self._stage_results(plan, [record])

    def _analyze_series_parts(
        self, plans: Sequence[_Plan], entries: Sequence[SeriesEntry], selected: set[int]
    ) -> Iterator[tuple[int, Record]]:
        """Yield the index and record of each selected photo, after up to `WARM_UP_FRAMES` photos before it."""
        needed = sorted({before for index in selected for before in range(max(0, index - WARM_UP_FRAMES), index + 1)})
        for _, run in groupby(enumerate(needed), key=lambda pair: pair[1] - pair[0]):
            indices = [index for _, index in run]
            tasks = [
                (plans[index].task if index in selected else AnalysisTask(plans[index].task.media), entries[index])
                for index in indices
            ]
            for index, (_, sky) in zip(indices, analyze_ordered(self._analyzer, tasks), strict=True):
                if index in selected:
                    yield index, sky


def _continue_stored_offsets(plans: Sequence[_Plan], entries: list[SeriesEntry]) -> list[SeriesEntry]:
    """Keep the origin of a stored series whose oldest photos have been deleted or left out."""
    stored = plans[0].stored if plans and plans[0].status is not _Status.OUTDATED else None
    origin_s = (stored and stored.state.offset_s) or 0.0
    return [
        entry if entry.offset_s is None else replace(entry, offset_s=entry.offset_s + origin_s) for entry in entries
    ]


def _has_stored_offset(plan: _Plan) -> bool:
    stored_s = plan.stored.state.offset_s if plan.stored else None
    if stored_s is None or plan.state.offset_s is None:
        return stored_s == plan.state.offset_s
    return math.isclose(stored_s, plan.state.offset_s, rel_tol=0, abs_tol=_OFFSET_TOLERANCE_S)


def _format_outputs(task: AnalysisTask) -> str:
    if not (task.mask or task.overlay):
        return ""
    return json.dumps([task.mask and str(task.mask), task.overlay and str(task.overlay), task.mask_format])


def _are_outputs_current(task: AnalysisTask, stored_outputs: str) -> bool:
    mask, overlay, mask_format = json.loads(stored_outputs or "[null, null, null]")
    if task.mask:
        first_mask = get_frame_mask_path(task.mask, 0) if task.media.is_video else task.mask
        if (mask, mask_format) != (str(task.mask), task.mask_format) or not first_mask.exists():
            return False
    return not task.overlay or (overlay == str(task.overlay) and task.overlay.exists())
