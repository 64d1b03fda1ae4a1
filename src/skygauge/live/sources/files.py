"""Sources on a file system. A file is read only after it has stopped changing."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from skygauge.core.errors import SkygaugeError, format_exception_message
from skygauge.live.outages import OutageLogger
from skygauge.live.sources.snapshot import MAX_IMAGE_BYTES, FileSignature, Receiver, Snapshot
from skygauge.media.discovery import MediaFile, find_media, inspect_media_file, is_excluded

RESCAN_INTERVAL_S = 300.0  # network shares lose change notifications
DECODE_TIMEOUT_S = 60.0  # a file that stays undecodable for this long is damaged, not incomplete
BACKLOG_SLICE_S = 2.0  # new files wait at most this long, plus one frame, for a scan or a backlog
MAX_NOTIFICATION_DELAY_S = 60.0
_SCAN_BATCH_SIZE = 256

# Returns the files that have no stored record. Raises SkygaugeError if the store is unavailable.
type UnstoredFilter = Callable[[dict[str, FileSignature]], dict[str, FileSignature]]

log = logging.getLogger(__name__)


def read_file_signature(path: str) -> FileSignature | None:
    """Return the size and mtime of `path`, or None if it is inaccessible."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return FileSignature(status.st_size, status.st_mtime_ns)


def _compute_poll_interval(settle_s: float) -> float:
    return min(0.25, settle_s / 2 + 0.01)


@dataclass
class _PendingFile:
    signature: FileSignature
    arrived_at: float | None
    due_s: float  # on the monotonic clock
    has_failed: bool = False


class _FileDebouncer:
    """Delivers changed files, oldest first, once they have been unchanged for `settle_s` seconds."""

    def __init__(self, root: str, settle_s: float, receive: Receiver, *, is_single_file: bool) -> None:
        self._root = root
        self._settle_s = settle_s
        self._receive = receive
        self._is_single_file = is_single_file
        self.pending: dict[str, _PendingFile] = {}
        self.damaged: dict[str, FileSignature] = {}
        self.newest_mtime_ns = 0

    def add_file(self, path: str, signature: FileSignature, arrived_at: float | None) -> None:
        is_known = path in self.pending and self.pending[path].signature == signature
        if arrived_at is not None and 0 <= arrived_at - signature.mtime_ns / 1e9 <= MAX_NOTIFICATION_DELAY_S:
            arrived_at = signature.mtime_ns / 1e9  # notifications come late and in batches while a frame is analysed
        if not is_known and self.damaged.get(path) != signature:
            self.pending[path] = _PendingFile(signature, arrived_at, time.monotonic() + self._settle_s)

    def deliver_settled_files(self, stop: threading.Event) -> None:
        settled = []
        for path, pending in list(self.pending.items()):
            if (signature := read_file_signature(path)) is None:
                del self.pending[path]
            elif signature != pending.signature:
                self.add_file(path, signature, time.time())
            elif time.monotonic() >= pending.due_s:
                settled.append((not pending.has_failed, signature.mtime_ns, path))
        for count, (is_first_attempt, _, path) in enumerate(sorted(settled), start=1):
            if stop.is_set():
                return
            self.deliver_file(path, self.pending.pop(path), is_latest=is_first_attempt and count == len(settled))

    def deliver_file(self, path: str, pending: _PendingFile, *, is_latest: bool) -> None:
        """Deliver a file now. If it has changed or cannot be decoded, it becomes pending."""
        name = os.path.relpath(path, self._root)
        media = MediaFile(path, name) if self._is_single_file else inspect_media_file(path, name)
        if media is None or media.is_video or not os.path.isfile(path):
            return
        try:
            with open(path, "rb") as file:
                content = file.read(MAX_IMAGE_BYTES)
        except OSError as error:
            log.warning("%s cannot be read: %s.", path, format_exception_message(error))
            content = b""  # reported as undecodable, so that the state does not stay clear
        if (signature := read_file_signature(path)) != pending.signature:
            if signature is not None:
                self.add_file(path, signature, time.time())
            return
        snapshot = Snapshot(
            media=media,
            content=content,
            modified_at=pending.signature.mtime_ns / 1e9,
            arrived_at=pending.arrived_at,
            signature=pending.signature,
            is_latest=is_latest,
            is_final_attempt=pending.has_failed,
            skip_if_repeated=self._is_single_file,
        )
        if (error_message := self._receive(snapshot)) is None:
            self.newest_mtime_ns = max(self.newest_mtime_ns, min(pending.signature.mtime_ns, time.time_ns()))
        elif pending.has_failed:
            self.damaged[path] = pending.signature
        else:
            log.warning("%s: %s Retrying.", path, error_message)
            due_s = time.monotonic() + DECODE_TIMEOUT_S
            self.pending[path] = _PendingFile(pending.signature, pending.arrived_at, due_s, has_failed=True)


class FileSource:
    """One file that the camera overwrites.

    Parameters
    ----------
    path : Path
        The file. It need not exist yet.
    settle_s : float
        Seconds for which the file must be unchanged before it is read.
    """

    def __init__(self, path: Path, *, settle_s: float) -> None:
        self.label = str(path)
        self._settle_s = settle_s

    def deliver_snapshots(self, receive: Receiver, stop: threading.Event) -> None:
        """Pass each version of the file to `receive` until `stop` is set."""
        path = self.label
        debouncer = _FileDebouncer(os.path.dirname(path) or ".", self._settle_s, receive, is_single_file=True)
        outages = OutageLogger(path)
        if previous_signature := read_file_signature(path):
            debouncer.add_file(path, previous_signature, None)
        while not stop.wait(_compute_poll_interval(self._settle_s)):
            if (signature := read_file_signature(path)) is None:
                outages.report_failure("The file does not exist.")
                continue
            outages.report_success()
            if signature != previous_signature:
                debouncer.add_file(path, signature, time.time())
            previous_signature = signature
            debouncer.deliver_settled_files(stop)


class DirectorySource:
    """A directory tree in which the camera creates or overwrites files.

    New files take priority over the backlog, which is the files that exist already and have no record.

    Parameters
    ----------
    directory : Path
    select_unstored : callable
        Filters a mapping of paths to signatures down to the files that have no record.
    settle_s : float
        Seconds for which a file must be unchanged before it is read.
    poll : bool, default False
        Poll for changes instead of using the operating system's notifications.
    exclude : sequence of str, default ()
        Glob patterns of files and directories to ignore.
    ignored_paths : iterable of Path, default ()
        Files that are never opened, such as the mask and the store.
    """

    def __init__(
        self,
        directory: Path,
        select_unstored: UnstoredFilter,
        *,
        settle_s: float,
        poll: bool = False,
        exclude: Sequence[str] = (),
        ignored_paths: Iterable[Path] = (),
    ) -> None:
        self.label = str(directory)
        self._directory = directory
        self._select_unstored = select_unstored
        self._settle_s = settle_s
        self._poll = poll
        self._exclude = exclude
        self._ignored_paths = {os.path.abspath(path) for path in ignored_paths}

    def deliver_snapshots(self, receive: Receiver, stop: threading.Event) -> None:
        """Pass the backlog and each new or changed photo to `receive` until `stop` is set."""
        debouncer = _FileDebouncer(self.label, self._settle_s, receive, is_single_file=False)
        outages = OutageLogger(self.label)
        while not stop.is_set():
            try:
                self._follow_directory(debouncer, outages, stop)
            except OSError as error:
                outages.report_failure(f"The directory cannot be watched: {format_exception_message(error)}.")
                stop.wait(1)

    def _follow_directory(self, debouncer: _FileDebouncer, outages: OutageLogger, stop: threading.Event) -> None:
        """Return when `stop` is set or the directory is replaced, since notifications belong to its inode."""
        import watchfiles

        real_directory = self._directory.resolve()
        inode = self._directory.stat().st_ino
        backlog = self._process_backlog(debouncer)
        for changes in watchfiles.watch(
            real_directory,
            watch_filter=None,
            debounce=200,
            stop_event=stop,
            rust_timeout=round(1000 * _compute_poll_interval(self._settle_s)),
            yield_on_timeout=True,
            force_polling=self._poll or None,
            ignore_permission_denied=True,
        ):
            if self._directory.stat().st_ino != inode or (watchfiles.Change.deleted, str(real_directory)) in changes:
                return
            outages.report_success()
            # A modified directory has notifications of its own for its files. An added one may be full already.
            changed_paths = [
                self._directory / os.path.relpath(path, real_directory)
                for change, path in changes
                if os.path.isfile(path) or (change == watchfiles.Change.added and os.path.isdir(path))
            ]
            self._add_changed_files(changed_paths, debouncer)
            debouncer.deliver_settled_files(stop)
            slice_end_s = time.monotonic() + BACKLOG_SLICE_S
            while not stop.is_set() and time.monotonic() < slice_end_s and next(backlog):
                pass

    def _add_changed_files(self, paths: list[Path], debouncer: _FileDebouncer) -> None:
        included = [path for path in paths if self._is_included(str(path))]
        signatures = _read_photo_signatures(
            media for media in find_media(included, skip=self._ignored_paths) if self._is_included(media.path)
        )
        try:
            signatures = self._select_unstored(signatures)
        except SkygaugeError:  # a locked store must not delay an alert, and storing a file twice is harmless
            log.debug("The store is unavailable, so the changed files are assumed to be new.")
        for path, signature in signatures.items():
            debouncer.add_file(path, signature, time.time())

    def _is_included(self, path: str) -> bool:
        is_ignored = os.path.abspath(path) in self._ignored_paths
        return not is_ignored and not is_excluded(path, self._directory, self._exclude)

    def _process_backlog(self, debouncer: _FileDebouncer) -> Iterator[bool]:
        """Scan and deliver in small steps, for ever. Each step yields whether more work is ready."""
        while True:
            unstored: dict[str, FileSignature] = {}
            all_media = find_media([self._directory], skip=self._ignored_paths, exclude=self._exclude)
            for batch in batched(all_media, _SCAN_BATCH_SIZE):
                unstored |= yield from self._wait_for_unstored(_read_photo_signatures(batch))
                yield True
            queue = deque(sorted(unstored.items(), key=lambda item: (item[1].mtime_ns, item[0])))
            while queue:
                path, signature = queue.popleft()
                is_handled = path in debouncer.pending or debouncer.damaged.get(path) == signature
                # A notification may have delivered the file since the scan.
                if is_handled or not (yield from self._wait_for_unstored({path: signature})):
                    continue
                may_be_incomplete = abs(time.time() - signature.mtime_ns / 1e9) < self._settle_s
                if may_be_incomplete or (not queue and signature.mtime_ns >= debouncer.newest_mtime_ns):
                    debouncer.add_file(path, signature, None)
                else:
                    debouncer.deliver_file(path, _PendingFile(signature, None, 0.0), is_latest=False)
                yield True
            rescan_at_s = time.monotonic() + RESCAN_INTERVAL_S
            while time.monotonic() < rescan_at_s:
                yield False

    def _wait_for_unstored(self, files: dict[str, FileSignature]) -> Generator[bool, None, dict[str, FileSignature]]:
        while True:
            try:
                return self._select_unstored(files)
            except SkygaugeError:
                yield False


def _read_photo_signatures(files: Iterable[MediaFile]) -> dict[str, FileSignature]:
    paths = (media.path for media in files if not media.is_video and not media.error_message)
    return {path: signature for path in paths if (signature := read_file_signature(path))}
