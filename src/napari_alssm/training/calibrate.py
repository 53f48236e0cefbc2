"""Calibration on held-out cases: a raw posterior's 90% band holds far less than 90% of the truth."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import t as student

from napari_alssm.detection.detection import Detection
from napari_alssm.evidence.edges import EdgeNoise, find_crossings
from napari_alssm.fitting.calibration import VarianceFactors
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.frame import frame_depth
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.measure.joints import measure_outlines
from napari_alssm.model.model import Model
from napari_alssm.result import INTERVAL_SDS
from napari_alssm.training.examples import LABEL_MARGIN, Example
from napari_alssm.training.fine.calibrate import calibrate_fine_stage

DEFAULT_METHODS = "fit/default", "mcmc/default"
"""Both draw from one posterior, so they share their variance factors."""
_PRIOR_CASES = 4

HeldOut = Sequence[tuple[Example, InstanceFit]]


@dataclass(frozen=True, eq=False)
class Errors:
    """Held-out errors with the sd that was claimed for them, as (N, 2) arrays in isotropic image pixels."""

    points: np.ndarray
    measures: dict[str, np.ndarray]
    cases: int


def collect_errors(model: Model, held: HeldOut, method: str = "") -> Errors:
    """Compare fits with their labels, at every point and in every measure; widened as for `method`."""
    points, measures = [np.empty((0, 2))], defaultdict(list)
    for example, instance_fit in held:
        result = model.report(instance_fit.detection.view.image, [instance_fit], method)
        instance, aspect = result.instances[0], pixel_aspect(example.spacing)
        for bone in (bone for bone in instance.bones if bone.name in example.outlines):
            nearest = find_nearest(
                bone.mean * aspect, example.isotropic(bone.name), example.outlines[bone.name].closed
            )
            scored = nearest.beside & (frame_depth(bone.mean, example.shape) > LABEL_MARGIN)
            points.append(np.column_stack([nearest.distance, bone.sd])[scored])
        in_pixels = replace(result, spacing=(1.0, float(aspect[1])))
        anatomy = result.anatomy.restricted_to(example.outlines)
        truth = measure_outlines(
            anatomy,
            (example.outlines | example.rims).values(),
            appears_as=instance.appears_as,
            spacing=in_pixels.spacing,
        )
        for measure in in_pixels.measures:
            key = f"{measure.joint}/{measure.measure}"
            error = measure.value - truth.get(key, np.nan)
            if np.isfinite(error) and measure.sd > 0:
                measures[key].append((error, measure.sd))
    return Errors(np.vstack(points), {key: np.array(rows) for key, rows in measures.items()}, len(held))


def widen_to_cover(errors: Errors) -> VarianceFactors:
    """The factors at which bands and intervals would have held 90% of these errors, allowing for few cases.

    Points are many, so theirs is a quantile. A measure has one error a case: its level is the mean ratio
    of error to sd, drawn towards that of all measures. How far the tail reaches is taken from all measures
    together, drawn towards a Gaussian's, with Student's allowance for an estimated spread.
    """
    ratios = np.abs(errors.points[:, 0]) / errors.points[:, 1]
    points = float(np.quantile(ratios, 0.9) / INTERVAL_SDS * (1 + 0.3 / errors.cases)) if len(ratios) else 1.0
    scores = {key: np.abs(rows[:, 0]) / rows[:, 1] / points for key, rows in errors.measures.items()}
    if not scores:
        return VarianceFactors(points)
    pooled = np.concatenate([[1.0], *scores.values()]).mean()
    levels = {
        key: (score.sum() + _PRIOR_CASES * pooled) / (len(score) + _PRIOR_CASES)
        for key, score in scores.items()
    }
    observed = (
        np.quantile(np.concatenate([scores[key] / level for key, level in levels.items()]), 0.9)
        / INTERVAL_SDS
    )
    count = errors.cases + _PRIOR_CASES
    tail = (errors.cases * observed + _PRIOR_CASES * np.sqrt(np.pi / 2)) / count
    allowance = student.ppf(0.95, count) / INTERVAL_SDS
    measures = {key: float(level * tail * allowance) for key, level in levels.items()}
    return VarianceFactors(points, measures)


def calibrate_method(model: Model, held: HeldOut, method: str) -> Model:
    """The model with variance factors that are learned from what these fits report."""
    variance_factors = model.calibration.variance_factors | {
        method: widen_to_cover(collect_errors(model, held))
    }
    return replace(model, calibration=replace(model.calibration, variance_factors=variance_factors))


def _measure_offsets(
    example: Example, detection: Detection, name: str, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distances of view points from a bone's label, and which of the points can be compared with it."""
    outline, view = example.outlines[name], detection.view
    nearest = find_nearest(points, view.from_image(outline.points), outline.closed)
    return np.abs(nearest.distance), nearest.beside & view.sees(points, LABEL_MARGIN)


def learn_edge_noise(model: Model, detections: Sequence[tuple[Example, Detection]]) -> EdgeNoise:
    """How far the network's edges lie from the labels, against the square of their width."""
    ratios = []
    for example, detection in detections:
        points = detection.points
        normals = model.template.normals(points)
        offset, width, found = find_crossings(detection.bone_logits, points, normals, 8)
        for bone, name in enumerate(model.anatomy.bone_names):
            if name in example.outlines:
                errors, known = _measure_offsets(
                    example, detection, name, points[bone] + offset[bone, :, None] * normals[bone]
                )
                ratios.extend((errors / width[bone] ** 2)[known & found[bone]])
    return replace(model.calibration.noise, scale=float(np.median([1.0, *ratios]) / 0.6745))


def calibrate_paper_fit(model: Model, held: HeldOut) -> Model:
    """Learn γ² of eq. 10, the squared distance from shape to label that s²σ²(t) does not explain."""
    fits, excess = [model.fit_generated(found.detection) for _, found in held], []
    for (example, instance_fit), (points, variances) in zip(held, fits, strict=True):
        for bone, name in enumerate(model.anatomy.bone_names):
            if name in example.outlines:
                errors, known = _measure_offsets(example, instance_fit.detection, name, points[bone])
                excess.extend(errors[known] ** 2 - variances[bone])
    gamma_squared = max(float(np.mean(excess)), 0.01) if excess else 1.0
    model = replace(model, calibration=replace(model.calibration, gamma_squared=gamma_squared))
    drawn = [
        (example, model.draw_generated(found, *fit)) for (example, found), fit in zip(held, fits, strict=True)
    ]
    return calibrate_method(model, drawn, "fit/alssm")


def calibrate(model: Model, detections: Sequence[tuple[Example, Detection]]) -> tuple[Model, HeldOut]:
    """Calibrate the default posterior on held-out detections, and fill in the card."""
    support, resemblance = np.median([(each.support, each.resemblance) for _, each in detections], axis=0)
    noise = learn_edge_noise(model, detections)
    calibration = replace(
        model.calibration, noise=noise, support=float(support), resemblance=float(resemblance)
    )
    model = replace(model, calibration=calibration)
    model = replace(model, fine=calibrate_fine_stage(model, detections))
    held = [(example, found) for example, detection in detections if (found := model.refine(detection))]
    averages = [
        calibration.limits.average_sd(each.draws, each.detection.view, model.template) for _, each in held
    ]
    sd = np.median(averages, axis=0)
    errors = collect_errors(model, held)
    variance_factors, distances = widen_to_cover(errors), np.abs(errors.points[:, 0])
    calibration = replace(
        calibration,
        sd=tuple(map(float, sd)),
        variance_factors=dict.fromkeys(DEFAULT_METHODS, variance_factors),
    )
    card = replace(
        model.card,
        error=float(distances.mean()),
        coverage=float(np.mean(distances < INTERVAL_SDS * variance_factors.points * errors.points[:, 1])),
        measure_errors={key: float(np.abs(rows[:, 0]).mean()) for key, rows in errors.measures.items()},
    )
    return replace(model, card=card, calibration=calibration), held
