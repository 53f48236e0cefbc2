"""How long work reports on itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """One report: the stage in words, the share of the whole job that is done, and the training loss."""

    stage: str
    fraction: float
    loss: float | None = None


ProgressCallback = Callable[[Progress], None]
"""Called from the working thread. An exception raised in it cancels the work."""


def ignore_progress(progress: Progress) -> None:
    """The callback of a caller who is not watching."""


def count_through(items: Sequence[T], stage: str, progress: ProgressCallback) -> Iterator[T]:
    """The items, with a report before each."""
    for number, item in enumerate(items):
        progress(Progress(stage, number / len(items)))
        yield item
