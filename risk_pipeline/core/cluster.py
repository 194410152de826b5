"""Mapping work over a Dask cluster where one is named, and over a plain loop otherwise."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from risk_pipeline.errors import UserError
from risk_pipeline.progress import tracked

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
VARIABLE = "RISK_PIPELINE_CLUSTER"


def client() -> "Client | None":
    """The scheduler at the address in VARIABLE. Work that is already on a worker stays there."""
    if not (address := os.environ.get(VARIABLE)):
        return None
    try:
        from distributed import get_worker
    except ImportError:
        raise UserError(f"{VARIABLE} is set, but Dask is not installed. Install the `dask` extra.") from None
    try:
        get_worker()
    except ValueError:
        return _connected(address)
    return None


@functools.cache
def _connected(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise UserError(f"No Dask scheduler answers at {address}. Start it, or unset {VARIABLE}.") from None


def spread(work: Callable[[Item], Result], items: Sequence[Item], what: str) -> list[Result]:
    """`work` may run twice for an item, since Dask repeats the tasks of a worker that dies."""
    if len(items) < 2 or not (cluster := client()):
        return [work(item) for item in tracked(items, what)]
    shared = cluster.submit(_itself, work, pure=False)  # sent once, with whatever data it holds
    futures = [cluster.submit(_call, shared, item, pure=False) for item in items]
    return [future.result() for future in tracked(futures, what)]


def _itself(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    return work


def _call(work: Callable[[Item], Result], item: Item) -> Result:
    return work(item)
