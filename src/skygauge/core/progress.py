"""Progress bars on stderr, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DISPLAY_LOCK = threading.Lock()  # a terminal supports one live display at a time


@contextmanager
def _open_progress_bar() -> Iterator[Progress | None]:
    if not sys.stderr.isatty() or not _DISPLAY_LOCK.acquire(blocking=False):
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True, soft_wrap=True)
    try:
        # Rich prints lines above the bar by redirecting stdout, which is correct only if stdout is the terminal too.
        with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            yield bar
    finally:
        _DISPLAY_LOCK.release()


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a progress bar while they are consumed."""
    with _open_progress_bar() as bar:
        yield from bar.track(items, total=total, description=description) if bar else items


@contextmanager
def track_file_progress(list_files: Callable[[], Iterable[object]]) -> Iterator[Callable[[str | None, int], None]]:
    """Yield a callback that takes each record's source and the number of files skipped so far.

    The total is counted in a background thread, so that the analysis of a large archive starts immediately.
    """
    with _open_progress_bar() as bar:
        if bar is None:
            yield lambda *_: None
            return
        task = bar.add_task("Analysing", total=None)
        completed_count = -1
        previous_source = None
        threading.Thread(target=lambda: bar.update(task, total=sum(1 for _ in list_files())), daemon=True).start()

        def update_progress(source: str | None, skipped_count: int) -> None:
            nonlocal completed_count, previous_source
            if source != previous_source:
                completed_count += 1
                previous_source = source
            bar.update(task, completed=completed_count + skipped_count)

        yield update_progress
