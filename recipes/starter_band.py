"""Variance factors a starter model's band, so that it holds other readers' outlines.

The held-out outlines were made with the same tools as those in training, so they lie closer to the model
than an independent reader's would. The measures' intervals stay calibrated on them.
"""

from dataclasses import replace

import numpy as np
from sources import read_outlines

import napari_alssm as alssm
from napari_alssm.fitting.calibration import VarianceFactors
from napari_alssm.progress import ignore_progress
from napari_alssm.result import INTERVAL_SDS
from napari_alssm.training.assemble import detect_held_out
from napari_alssm.training.calibrate import DEFAULT_METHODS, HeldOut, collect_errors, widen_to_cover
from napari_alssm.training.examples import list_examples
from napari_alssm.training.training_set import TrainingSet

SHARED_ERROR = np.sqrt(2)
"""Where there is no other reading, half of the variance is taken to be shared."""


def widen_band(model: alssm.Model, training_set: TrainingSet) -> alssm.Model:
    """The model with the wider band, and with its card's coverage measured again."""
    detections = detect_held_out(model, training_set, ignore_progress)
    held = [(example, instance_fit) for example, each in detections if (instance_fit := model.refine(each))]
    factor = SHARED_ERROR
    if model.anatomy.name == "knee":
        factor = widen_to_cover(
            collect_errors(model, [*held, *_read_raw(model, held)], DEFAULT_METHODS[0])
        ).points
    points = factor * model.calibration.variance_factors[DEFAULT_METHODS[0]].points
    errors = collect_errors(_set_variance_factors(model, VarianceFactors(points)), held, DEFAULT_METHODS[0])
    needed = widen_to_cover(errors)
    model = _set_variance_factors(
        model, VarianceFactors(points, {key: x * needed.points for key, x in needed.measures.items()})
    )
    distances, sd = errors.points.T
    return replace(
        model, card=replace(model.card, coverage=float(np.mean(np.abs(distances) < INTERVAL_SDS * sd)))
    )


def _read_raw(model: alssm.Model, held: HeldOut) -> HeldOut:
    """The held-out knees again, with outlines that were neither snapped nor corrected."""
    raw = read_outlines("knee-raw-reading", "knee", "test")
    return [
        (
            list_examples(replace(example.case, outlines=raw[example.case.path.name]), model.anatomy)[0],
            instance_fit,
        )
        for example, instance_fit in held
        if example.case.path.name in raw
    ]


def _set_variance_factors(model: alssm.Model, variance_factors: VarianceFactors) -> alssm.Model:
    changed = model.calibration.variance_factors | dict.fromkeys(DEFAULT_METHODS, variance_factors)
    return replace(model, calibration=replace(model.calibration, variance_factors=changed))
