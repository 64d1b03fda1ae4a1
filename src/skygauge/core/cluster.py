"""A Dask cluster as a `concurrent.futures.Executor`."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from skygauge.core.errors import SkygaugeError, UsageError, format_exception_message, require_extras
from skygauge.core.redaction import redact_secrets

CONNECT_TIMEOUT_S = 10
_JOBS_PER_THREAD = 4


class ClusterError(SkygaugeError):
    """The cluster cannot finish the work."""


@dataclass(frozen=True)
class Cluster:
    """An executor, and the number of jobs to submit ahead of the one awaited in order to keep it busy."""

    executor: Executor
    max_pending_jobs: int


class _DaskFuture(Future[Any]):
    """Fetches the result in the caller's thread, so that a lost connection raises there."""

    def __init__(self, dask_future: Any) -> None:
        super().__init__()
        self._dask_future = dask_future

    def result(self, timeout: float | None = None) -> Any:
        return self._dask_future.result(timeout)

    def cancel(self) -> bool:
        self._dask_future.release()  # unlike `cancel`, this needs no reply from the scheduler
        return True


class _DaskExecutor(Executor):
    """Replaces `Client.get_executor`, whose futures never finish if the scheduler is lost while they are fetched."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return _DaskFuture(self._client.submit(function, *args, pure=False, **kwargs))


@contextmanager
def connect_cluster(address: str | None) -> Iterator[Cluster | None]:
    """Connect to a Dask scheduler for the duration of a block.

    Parameters
    ----------
    address : str or None
        The scheduler's address, such as "tcp://scheduler:8786".

    Yields
    ------
    Cluster or None
        None if `address` is None.

    Raises
    ------
    UsageError
        If the `dask` extra is missing, or no scheduler answers within `CONNECT_TIMEOUT_S`.
    ClusterError
        If the connection is lost during the block, or one job repeatedly kills its worker.
    """
    if address is None:
        yield None
        return
    require_extras("dask")
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"No Dask scheduler answers at {address}: {format_exception_message(error)}"
        raise UsageError(redact_secrets(message)) from error
    # The client logs a traceback for each failure that is also raised below.
    with _disable_logger("distributed.client"), _disable_logger("distributed.batched"), client:
        try:
            thread_count = max(2, sum(client.nthreads().values()))
            yield Cluster(_DaskExecutor(client), _JOBS_PER_THREAD * thread_count)
        except distributed.KilledWorker as error:
            raise ClusterError(f"One job keeps killing its workers: {format_exception_message(error)}") from error
        except Exception as error:
            is_disconnected = client.status != "running" and not isinstance(error, SkygaugeError)
            if is_disconnected or isinstance(error, CancelledError | ClosedClientError | CommClosedError):
                raise ClusterError(
                    f"The connection to the Dask scheduler at {redact_secrets(address)} was lost."
                ) from error
            raise


@contextmanager
def _disable_logger(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled
