"""How long work reports on itself."""

from collections.abc import Callable
from dataclasses import dataclass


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
