"""Sharing the cores: between BLAS and the networks, and between the instances on an image."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

MOST_THREADS = 8
"""A view is too small to share among more."""

_controller = cache(ThreadpoolController)


def count_usable_cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_threads() -> int:
    """A thread for each core, or `OMP_NUM_THREADS`, which workers and cluster schedulers set."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else min(count_usable_cores(), MOST_THREADS)


def use_one_thread() -> None:
    """Run the networks and decoders on one thread, as a worker should. It must precede their first use."""
    os.environ["OMP_NUM_THREADS"] = "1"


def single_threaded_blas(function: Callable[P, R]) -> Callable[P, R]:
    """BLAS threads gain nothing on our small matrices, and spin while the network needs the cores.

    One thread also keeps a cached result's last digits from depending on who asked for it first.
    """

    @wraps(function)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> R:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*arguments, **keywords)

    return limited


def map_in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. One instance's network runs while another's outlines are fitted in Python."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))
