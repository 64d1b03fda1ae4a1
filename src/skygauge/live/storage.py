"""Storage of a camera's records in a background thread, so that a locked or full store never delays an alert."""

import hashlib
import json
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from skygauge.archive.exports import check_exports_replaceable, export_results
from skygauge.archive.frame_log import FrameLog
from skygauge.archive.store import Store, open_store
from skygauge.core.errors import SkygaugeError, UsageError, format_exception_message
from skygauge.core.files import write_text
from skygauge.core.record import Record
from skygauge.live.outages import OutageLogger
from skygauge.live.sources.snapshot import FileSignature
from skygauge.pipeline.analyzer import Analyzer

LOCK_TIMEOUT_S = 0.5
RETRY_INTERVAL_S = 1.0
CLOSE_TIMEOUT_S = 5.0
MAX_EXPORT_TIME_FRACTION = 0.01  # results.csv is rewritten whole
MIN_EXPORT_INTERVAL_S = 10.0
MAX_HISTORY_ROWS = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PendingRecord:
    """A record that is not committed yet.

    Attributes
    ----------
    source : str
        The absolute path of a file, or the label of a URL.
    record : Record
    signature : FileSignature or None
        None for a URL.
    digest : str or None
        The checksum of an image from a single file or a URL, by which a restart recognises it.
    """

    source: str
    record: Record
    signature: FileSignature | None
    digest: str | None


def get_source_key(label: str) -> str:
    """Return the URL `label` unchanged, or the path `label` as an absolute one."""
    return label if "://" in label else os.path.abspath(label)


class RecordWriter:
    """A queue of one camera's records in front of the store.

    Records wait in memory while the store is unavailable. Those left at the end go to a spool file in `directory`,
    which the next run stores.

    Parameters
    ----------
    directory : Path
        The results directory.
    analyzer : Analyzer
    label : str
        The camera's path or URL, without secrets.
    camera_name : str or None

    Raises
    ------
    UsageError
        If `directory` holds another program's database or CSV file.
    """

    def __init__(self, directory: Path, analyzer: Analyzer, label: str, camera_name: str | None) -> None:
        self._directory = directory
        self._analyzer = analyzer
        self._label = label
        self._camera_name = camera_name
        source_key = get_source_key(label)
        self._digest_key = f"last picture of {source_key!a}"
        source_hash = hashlib.sha256(os.fsencode(source_key)).hexdigest()[:12]
        self._spool_path = directory / f"unsaved-{source_hash}.jsonl"
        self._queue: deque[PendingRecord] = deque(self._read_spool())
        self._condition = threading.Condition()
        self._close_deadline_s: float | None = None
        self._outages = OutageLogger(str(directory))
        self._export_at_s = 0.0
        self._needs_export = True
        self.last_digest: str | None = None
        try:
            with self._open_store() as store:
                self.last_digest = store.get_metadata(self._digest_key)
                check_exports_replaceable(store)
        except UsageError:
            raise
        except SkygaugeError as error:
            self._outages.report_failure(str(error))

    def append_record(self, pending: PendingRecord) -> None:
        """Queue a record. This does not block."""
        with self._condition:
            self._queue.append(pending)
            self._condition.notify()

    def select_unstored(self, files: dict[str, FileSignature]) -> dict[str, FileSignature]:
        """Return the `files` that are neither queued nor stored. Raises `SkygaugeError` if the store is unavailable."""
        if not files:
            return {}
        with self._condition:
            queued = {(pending.source, pending.signature) for pending in self._queue}
        with self._open_store() as store:
            frame_log = FrameLog(store, self._analyzer, self._camera_name)
            return {
                path: signature
                for path, signature in files.items()
                if (os.path.abspath(path), signature) not in queued and not frame_log.has_file(path, *signature)
            }

    def read_recent_covers(self) -> list[tuple[float, float]]:
        """Return (Unix time, cloud cover) of this camera's latest stored records, or none if the store is locked."""
        prefix = os.path.join(self._label, "")
        with suppress(SkygaugeError), self._open_store() as store:
            return [
                (datetime.fromisoformat(text).timestamp(), cover)
                for source, text, cover in store.select_recent(("source", "time", "cloud_cover"), MAX_HISTORY_ROWS)
                if text
                and text >= "2000"
                and cover is not None
                and (source == self._label or source.startswith(prefix))
            ]
        return []

    def close(self) -> None:
        """Make `write_records` return once the queue is stored, or spooled after `CLOSE_TIMEOUT_S`."""
        with self._condition:
            self._close_deadline_s = time.monotonic() + CLOSE_TIMEOUT_S
            self._condition.notify()

    def write_records(self) -> None:
        """Commit queued records and keep the exports current, until `close` is called."""
        try:
            while self._close_deadline_s is None or time.monotonic() < self._close_deadline_s:
                try:
                    with self._open_store() as store:
                        self._write_until_closed(store)
                    return
                except (SkygaugeError, OSError) as error:
                    self._outages.report_failure(format_exception_message(error))
                    time.sleep(RETRY_INTERVAL_S)
        finally:
            self._write_spool()

    def _open_store(self) -> AbstractContextManager[Store]:
        return open_store(self._directory, lock_timeout_s=LOCK_TIMEOUT_S)

    def _write_until_closed(self, store: Store) -> None:
        check_exports_replaceable(store)
        frame_log = FrameLog(store, self._analyzer, self._camera_name)
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._close_deadline_s, RETRY_INTERVAL_S)
                batch = list(self._queue)
                is_closed = self._close_deadline_s is not None
            if batch:
                self._commit_batch(store, frame_log, batch)
            if self._needs_export and (is_closed or time.monotonic() >= self._export_at_s):
                started_s = time.monotonic()
                export_results(store)
                interval_s = (time.monotonic() - started_s) / MAX_EXPORT_TIME_FRACTION
                self._export_at_s = started_s + max(MIN_EXPORT_INTERVAL_S, interval_s)
                self._needs_export = False
            self._outages.report_success()
            if is_closed:
                return

    def _commit_batch(self, store: Store, frame_log: FrameLog, batch: list[PendingRecord]) -> None:
        # Appending is idempotent, so a batch that failed part-way is repeated whole.
        for pending in batch:
            size, mtime_ns = pending.signature or (None, None)
            frame_log.append(pending.source, pending.record, size=size, mtime_ns=mtime_ns)
        store.commit()
        if digest := batch[-1].digest:
            store.set_metadata(self._digest_key, digest)
        with self._condition:
            for _ in batch:
                self._queue.popleft()
        self._spool_path.unlink(missing_ok=True)  # its records were at the head of the first batch
        self._needs_export = True

    def _write_spool(self) -> None:
        if not self._queue:
            return
        lines = (json.dumps(vars(pending) | {"record": pending.record.to_dict()}) + "\n" for pending in self._queue)
        write_text(self._spool_path, "".join(lines))
        log.warning("%d records are in %s. The next run stores them.", len(self._queue), self._spool_path)

    def _read_spool(self) -> Iterator[PendingRecord]:
        if not self._spool_path.is_file():
            return
        for line in self._spool_path.read_text("utf-8").splitlines():
            values = json.loads(line)
            signature = values["signature"] and FileSignature(*values["signature"])
            yield PendingRecord(values["source"], Record(**values["record"]), signature, values["digest"])
