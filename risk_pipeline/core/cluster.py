"""Mapping work over a Dask cluster where one is named, and over a plain loop otherwise."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Result = TypeVar("Result")
VARIABLE = "RISK_PIPELINE_CLUSTER"
WAIT_VARIABLE = "RISK_PIPELINE_CLUSTER_WAIT"
WAIT_SECONDS = 30  # for a first worker, or for one to replace the last


def client() -> "Client | None":
    """The scheduler at the address in VARIABLE, once it has a worker. Work that is already on a worker stays there."""
    if not (address := os.environ.get(VARIABLE)):
        return None
    try:
        from distributed import get_worker
    except ImportError:
        raise UserError(f"{VARIABLE} is set, but Dask is not installed. Install the `dask` extra.") from None
    try:
        get_worker()
    except ValueError:
        if _connected(address).status != "running":  # the scheduler has been restarted since the last run
            _connected.cache_clear()
        _wait_for_worker(_connected(address))
        return _connected(address)
    return None


@functools.cache
def _connected(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise UserError(f"No Dask scheduler answers at {address}. Start it, or unset {VARIABLE}.") from None


def _wait_for_worker(cluster: "Client") -> None:
    """Dask itself would wait for ever, and the run would hold the store's lock all the while."""
    seconds = os.environ.get(WAIT_VARIABLE) or str(WAIT_SECONDS)
    if not seconds.isdecimal():
        raise UserError(f"{WAIT_VARIABLE} is '{seconds}'. Set it to a whole number of seconds.")
    deadline = time.monotonic() + int(seconds)
    while not cluster.nthreads():
        if time.monotonic() > deadline:
            raise UserError(
                f"The Dask scheduler at {os.environ[VARIABLE]} has had no worker for {seconds} s. "
                f"Start a worker, set {WAIT_VARIABLE} to wait longer, or unset {VARIABLE}."
            )
        time.sleep(0.2)


def _result(cluster: "Client", future: "Future") -> Any:
    from distributed import KilledWorker, wait

    with suppress(OSError, CancelledError):  # the scheduler has gone, which the future's result says too
        while not future.done():
            try:
                wait(future, timeout=1)
            except TimeoutError:
                _wait_for_worker(cluster)
    try:
        return future.result()
    except CancelledError:
        raise UserError(f"The Dask scheduler at {os.environ[VARIABLE]} has gone. Start it, and run again.") from None
    except KilledWorker:
        raise UserError("Several Dask workers died on one task. Give each worker more memory.") from None


def spread(work: Callable[[Item], Result], items: Sequence[Item], what: str) -> list[Result]:
    """`work` may run twice for an item, since Dask repeats the tasks of a worker that dies."""
    if len(items) < 2 or not (cluster := client()):
        return [work(item) for item in tracked(items, what)]
    shared = cluster.submit(_itself, work, pure=False)  # sent once, with whatever data it holds
    futures = [cluster.submit(_call, shared, item, pure=False) for item in items]
    with cluster.as_current():
        return [_result(cluster, future) for future in tracked(futures, what)]


def _itself(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    return work


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    return work(item)
