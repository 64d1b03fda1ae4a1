"""The thread pools that run uploads, and their cancellation."""

import asyncio
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self

from skygauge.core.cpu import get_cpu_count
from skygauge.web.uploads import Upload, UploadKind, UploadResult

# Two, so that one long job does not block the others. Each video job has threads of its own.
LONG_JOB_THREADS = 2

type Handler = Callable[[Upload], UploadResult]


class Scheduler:
    """Runs photos, videos and satellite scenes in separate thread pools, so that no kind queues behind another.

    It is a context manager, which owns the pools and `directory`, the directory of the uploaded files.
    """

    def __enter__(self) -> Self:
        self._resources = ExitStack()
        self.directory = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="skygauge-"))
        self._photo_thread_count = get_cpu_count() + 1  # no core idles while a thread waits for the GIL
        thread_counts: dict[UploadKind, int] = {
            "photo": self._photo_thread_count,
            "video": LONG_JOB_THREADS,
            "scene": LONG_JOB_THREADS,
        }
        self._pools = {
            kind: self._resources.enter_context(ThreadPoolExecutor(count, kind))
            for kind, count in thread_counts.items()
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    async def run_uploads(
        self, uploads: Sequence[Upload], handler: Handler, disconnect: Awaitable[object]
    ) -> list[UploadResult] | None:
        """Return `handler` of each upload in order, and delete the uploads' files.

        If `disconnect` completes first, the uploads that have not started are dropped, and the result is None.
        """
        waiting = deque(enumerate(uploads))
        running: dict[asyncio.Future[UploadResult], int] = {}
        results: dict[int, UploadResult] = {}
        disconnected: asyncio.Future[Any] = asyncio.ensure_future(disconnect)
        try:
            while waiting or running:
                # A request with many files submits only a few at a time, so other requests are served in between.
                while waiting and len(running) <= self._photo_thread_count:
                    index, upload = waiting.popleft()
                    running[self._submit_upload(upload, handler)] = index
                await asyncio.wait([*running, disconnected], return_when=asyncio.FIRST_COMPLETED)
                if disconnected.done():
                    return None
                for future in [future for future in running if future.done()]:
                    results[running.pop(future)] = future.result()
            return [results[index] for index in range(len(uploads))]
        finally:
            disconnected.cancel()
            for future in running:
                future.cancel()
            for _, upload in waiting:
                upload.path.unlink()

    def _submit_upload(self, upload: Upload, handler: Handler) -> asyncio.Future[UploadResult]:
        future = self._pools[upload.kind].submit(handler, upload)
        future.add_done_callback(lambda _: upload.path.unlink())  # also called on cancellation
        return asyncio.wrap_future(future)
