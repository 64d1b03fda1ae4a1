"""Ordered parallel mapping in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from skygauge.core.cpu import get_cpu_count


def map_in_order[Item, Result](
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item], buffer_size: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, with at most `buffer_size` further items submitted.

    Unlike `Executor.map(buffersize=)`, this works with Dask's executor, and it yields the results that were already
    submitted before it propagates an exception of the `items` iterator.
    """
    pending: deque[Future[Result]] = deque()
    iterator = iter(items)
    try:
        while True:
            try:
                item = next(iterator)
            except StopIteration:
                break
            except Exception:
                while pending:
                    yield pending.popleft().result()
                raise
            pending.append(executor.submit(function, item))
            if len(pending) > buffer_size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, on one thread per CPU. Decoders and networks release the GIL."""
    threads = threads or get_cpu_count()
    # Freeing one large block raises glibc's dynamic mmap threshold, so image buffers are reused without page faults.
    bytes(24 << 20)
    with ThreadPoolExecutor(threads) as executor:
        yield from map_in_order(executor, function, items, 2 * threads)
