"""How far to trust the fine network, by held-out cases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_alssm.detection.detection import Detection
from napari_alssm.evidence.edges import EdgeEvidence
from napari_alssm.fitting.fine import FineError, FineStage
from napari_alssm.fitting.fit import fit_image_curve
from napari_alssm.model.model import Model
from napari_alssm.training.examples import Example
from napari_alssm.training.fine.strips import find_label_offsets

SHARES = np.linspace(0, 1, 11)
LEAST_SHARE = 0.3
"""Below this the fine network takes too little off the error to be worth its time."""


def _compare(model: Model, stage: FineStage, example: Example, detection: Detection) -> np.ndarray:
    """Over (bones, points): the U-net's error and weight, then the error and spread of margin and rim."""
    fit = fit_image_curve(detection, model.template, model.prior, model.calibration.noise)
    fine, (edges,) = stage.read(detection, fit, model.template), fit.posterior.evidence
    assert isinstance(edges, EdgeEvidence)
    labels = find_label_offsets(example, model.anatomy, detection.view, fine.origins, edges.normals)[0]
    coarse = np.sum((edges.targets - fine.origins) * edges.normals, axis=-1) - labels[0]
    errors = fine.offsets - labels
    return np.array([np.where(edges.weights > 0, coarse, np.nan), edges.weights, *errors, *fine.spreads])


def _reach(ratios: np.ndarray) -> float:
    """The size that nine tenths of some errors, each in its own sd, stay within."""
    return float(np.quantile(np.abs([1.0, *ratios[np.isfinite(ratios)]]), 0.9))


def calibrate_fine_stage(
    model: Model, detections: Sequence[tuple[Example, Detection]], shares: np.ndarray = SHARES
) -> FineStage | None:
    """The model's fine stage with the best of the `shares`; None if it neither helps nor traces a rim.

    Its sd is scaled to understate its errors as much as the U-net's does, so that one factor widens both.
    """
    if (stage := model.fine) is None:
        return None
    compared = np.stack([_compare(model, stage, *each) for each in detections], axis=1)
    coarse, weights, fine, rim, spreads, rim_spreads = compared
    usual = _reach(coarse * weights)
    at_joint = (stage.zone == 1) & np.isfinite(coarse + fine)
    coarse, weights, fine, spreads = (each[at_joint] for each in (coarse, weights, fine, spreads))
    share = float(shares[np.abs(coarse + shares[:, None] * (fine - coarse)).sum(axis=1).argmin()])
    rim_error = FineError(scale=np.full((1, 1), _reach((rim / rim_spreads)[:, stage.rimmed]) / usual))
    if share < LEAST_SHARE:
        return replace(stage, share=0.0, rim_error=rim_error) if stage.rimmed.any() else None
    ratios = (coarse + share * (fine - coarse)) * weights ** (1 - share) / spreads**share
    error = FineError(scale=np.full((1, 1), (_reach(ratios) / usual) ** (1 / share)))
    return replace(stage, share=share, error=error, rim_error=rim_error)
