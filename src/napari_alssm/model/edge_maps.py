"""The evidence of one image, as maps to look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_alssm.detection.detection import Detection
from napari_alssm.fitting.paper_fit import make_potentials
from napari_alssm.geometry.outline import Outline


@dataclass(frozen=True, eq=False)
class EdgeMaps:
    """Maps on one grid; `affine` (3 × 3) takes its (row, column) pixels to the radiograph's.

    `edges` is 4p(1 − p) of the bones' probabilities, 1 on an edge. `potentials` has `unet`, `hessian` and,
    where outlines were given, `true`: the distance to the nearest edge of any bone, in image pixels.
    """

    probabilities: dict[str, np.ndarray]
    edges: np.ndarray
    potentials: dict[str, np.ndarray]
    affine: np.ndarray


def map_edges(detection: Detection, names: Sequence[str], truth: Sequence[Outline | None]) -> EdgeMaps:
    """The maps of a detection; `truth` has an entry for each name."""
    chances = expit(detection.bone_logits)
    potentials = {
        str(kind): detection.view.scale * make_potentials(detection, kind, truth).min(axis=0)
        for kind in ("unet", "hessian", "true")
        if kind != "true" or all(truth)
    }
    edges = (4 * chances * (1 - chances)).max(axis=0)
    return EdgeMaps(dict(zip(names, chances, strict=True)), edges, potentials, detection.view.affine)
