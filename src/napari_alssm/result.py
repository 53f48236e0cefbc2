"""What every method returns: outline samples, a status, and the measurements they imply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_alssm.geometry.outline import Outline, Side, Spacing, Status

if TYPE_CHECKING:
    from napari_alssm.anatomy.definition import Anatomy


@dataclass(frozen=True, eq=False)
class BonePosterior:
    """One bone's posterior, in (row, column) pixels of the radiograph.

    `mean` and `map` are (N, 2), `samples` is (S, N, 2) with point i of each sample matching point i of the
    mean, and `sd` is (N,), along the normal, in pixels of the row spacing. Sample s of one bone goes with
    sample s of the others.
    """

    name: str
    closed: bool
    mean: np.ndarray
    map: np.ndarray
    samples: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True, eq=False)
class Instance:
    """One knee or one finger.

    Attributes
    ----------
    side, side_source
        The patient's side, and where that came from: `cases.csv`, `header`, `convention` or `none`.
    appears_as
        The side that the shape has under the usual display convention (a right knee has its medial side on
        the image's right). Medial and lateral follow it. None if the model cannot tell.
    inverted
        Whether the image was found to be bone-dark, and was inverted.
    anchors : (N, 2) array
        Points that the user placed on the true edge.
    state
        What the model needs to condition this instance on anchors; never saved.
    """

    name: str
    bones: tuple[BonePosterior, ...]
    status: Status = "ok"
    message: str = ""
    side: Side | None = None
    side_source: str = "none"
    appears_as: Side | None = None
    inverted: bool = False
    anchors: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    state: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Result:
    """Everything found in one radiograph. With no instance it has failed, and `message` says why.

    `interval_scales` maps `"<joint>/<measure>"` to the factor, learned on held-out cases, that turns the
    samples' standard deviation into the measure's; a missing key means 1.
    """

    image: str
    anatomy: Anatomy
    instances: tuple[Instance, ...]
    spacing: Spacing | None = None
    spacing_source: str = "none"
    method: str = ""
    model: str = ""
    message: str = ""
    interval_scales: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        """The outlines' status; a measurement can be doubtful under good outlines."""
        if not self.instances:
            return "failed"
        return "ok" if all(instance.status == "ok" for instance in self.instances) else "review"

    @property
    def outlines(self) -> list[Outline]:
        """The mean outline of every bone."""
        return [
            Outline(
                bone.name, bone.mean, bone.closed, instance.name, instance.status, instance.message, bone.sd
            )
            for instance in self.instances
            for bone in instance.bones
        ]
