"""Keeping BLAS from competing with torch for the cores."""

from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")

_controller = cache(ThreadpoolController)


def single_threaded_blas(function: Callable[P, R]) -> Callable[P, R]:
    """BLAS threads gain nothing on our small matrices, and spin while the network needs the cores.

    One thread also keeps a cached result's last digits from depending on who asked for it first.
    """

    @wraps(function)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> R:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*arguments, **keywords)

    return limited
