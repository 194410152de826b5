"""Loops compiled on first use, and spread over the cores."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_own = threading.local()


@functools.cache
def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    """The Numba build of a plain function, kept on disk if possible. Small inputs can call the function itself."""
    import numba  # here, so that scoring one row never pays for the import

    build = functools.partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return build(cache=True)(loop)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        return build(cache=False)(loop)


def _nothing() -> None:
    pass


@contextmanager
def loading_compiler() -> Iterator[None]:
    """Numba takes half a second to load, which a core can spend while the block reads files."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: compiled(_nothing)())
        yield


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Our matrix products are small and many, so BLAS's threads would spend longer waiting than working.

    On a busy machine they make a fit several times as slow. One thread also rounds alike on any count of cores.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


def free_cores() -> int:
    """All cores, or within `in_threads` this thread's share of them."""
    return getattr(_own, "cores", CORES)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over all cores. It pays where `work` releases the GIL, as NumPy, Arrow and `compiled` loops do."""
    items = list(items)
    if len(items) < 2:
        return list(map(work, items))
    share = max(free_cores() // len(items), 1)
    with ThreadPoolExecutor(CORES, initializer=setattr, initargs=(_own, "cores", share)) as pool:
        return list(pool.map(work, items))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    return in_threads(lambda job: job(), jobs)
