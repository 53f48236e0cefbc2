"""Calibrating the knee starter on other readers: the OAI's widths at the joint, and other outlines beside it.

The constants go into the fine stage's error, so the band, the samples and the intervals all follow from them,
and no measure has a factor of its own. The OAI's readings set the tibia's offset and the
course of its sd at eight locations, two levels of that sd in each compartment, and the rim's offset and sd.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sources import KNEES, OAI, list_split, read_outlines
from starter_band import set_variance_factors

import napari_alssm as alssm
from napari_alssm.anatomy.definition import RIM_DISTANCE, fixed_location
from napari_alssm.fitting.calibration import VarianceFactors
from napari_alssm.fitting.fine import FineEdges, FineError
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.io.dataset import find_cases
from napari_alssm.measure.condyles import trace_profile
from napari_alssm.measure.reading import to_plane
from napari_alssm.progress import ignore_progress
from napari_alssm.result import INTERVAL_SDS
from napari_alssm.training.assemble import detect_held_out
from napari_alssm.training.examples import LABEL_MARGIN
from napari_alssm.training.fine.calibrate import calibrate_fine_stage
from napari_alssm.training.fine.strips import ZONE_REACH
from napari_alssm.training.training_set import TrainingSet

KNOTS = np.array([0.1, 0.15, 0.225, 0.3, 0.7, 0.75, 0.825, 0.9])
"""The locations at which the tibia's error is fitted. The least medial width speaks for the first."""
REVIEWED, DOUBTED_OUTLINES = 0.075, 0.005
"""The shares of the OAI's widths, and of its knees' outlines, that a person is asked to review.

Each further per cent of widths that is reviewed catches fewer of those that are over a millimetre off.
"""
CHANCE_BIAS = 0.06
"""In view pixels: about the standard error of a location's mean difference. So much is left alone."""
FRAME_REACH = 4.0
"""In view pixels. Nearer the frame an edge is seldom read, and the outline's sd is the prior's."""
ROUNDS = 5


@dataclass(frozen=True, eq=False)
class ReadKnee:
    """A knee's fit before the fine stage, its fine edges, and the OAI's readings in millimetres."""

    coarse: InstanceFit
    edges: FineEdges
    readings: pd.Series


def fit_read_knees(model: alssm.Model, data: Path) -> list[ReadKnee]:
    """The knees of the calibration part, and those of the training part, whose readings taught no network."""
    readings = pd.read_csv((data / OAI).parent / "widths.csv", index_col="image")
    names = {*list_split("oai", "calibration"), *list_split("oai", "train")}
    knees, coarse = [], replace(model, fine=None)
    for case in (case for case in find_cases([data / OAI]) if case.path.name in names):
        for found in coarse.find(case.read())[:1]:
            edges = model.fine.read(found.detection, found.fit, model.template)
            knees.append(ReadKnee(found, edges, readings.loc[case.path.name]))
    return knees


def compare(model: alssm.Model, knees: list[ReadKnee]) -> pd.DataFrame:
    """Each measure's error and sd, in view pixels."""
    rows = []
    for knee in knees:
        view = knee.coarse.detection.view
        result = model.report(
            view.image,
            [model.fine.refit(knee.coarse, knee.edges)],
            "fit/default",
        )
        pixel = view.scale * view.image.spacing[0]
        for each in result.measures:
            error = each.value - knee.readings.get(each.measure, np.nan)
            rows.append((each.measure, error / pixel, each.sd / pixel, each.status == "ok"))
    table = pd.DataFrame(rows, columns=["measure", "error", "sd", "ok"]).dropna().query("sd > 0")
    return table.assign(x=table.measure.map(lambda name: KNOTS[0] if "min" in name else fixed_location(name)))


def _understatement(rows: pd.DataFrame) -> float:
    """The factor by which these rows' intervals would have to widen to hold 90%."""
    return float(np.quantile(np.abs(rows.error / rows.sd), 0.9) / INTERVAL_SDS)


def _locate_plateau(model: alssm.Model) -> np.ndarray:
    """The location x of each of the template's tibial points."""
    femur, tibia = to_plane(model.template.points[:, None], False, None)
    profile = trace_profile(femur, tibia, "right")
    medial, lateral = profile.epicondyles[0].real
    return ((tibia[0] / profile.frames[0]).real - medial) / (lateral - medial)


def _fit_offsets(widths: pd.DataFrame) -> np.ndarray:
    """The offsets at `KNOTS` that leave no more than `CHANCE_BIAS`."""
    hats = np.array([np.interp(widths.x, KNOTS, each) for each in np.eye(len(KNOTS))]).T
    biases = np.linalg.lstsq(hats, widths.error)[0]
    return biases - np.clip(biases, -CHANCE_BIAS, CHANCE_BIAS)


def fit_to_readings(model: alssm.Model, knees: list[ReadKnee]) -> alssm.Model:
    """The model with the fine stage's error that removes bias, and holds 90% in narrow and wide intervals."""
    x, femur, rim = _locate_plateau(model), model.fine.error, model.fine.rim_error
    offsets = _fit_offsets(compare(model, knees).dropna(subset="x"))
    sd = femur.scale.item() * np.array([[0.4, 0.3], [2.0, 4.0]])  # first guesses: floor and scale, by side
    course = np.ones(len(KNOTS))
    for _ in range(ROUNDS):
        levels = (np.interp(x, [0.3, 0.7], each) * np.interp(x, KNOTS, course) for each in sd)
        tibia = np.interp(x, KNOTS, offsets), *levels
        of_femur = (np.full(len(x), each.item()) for each in (femur.bias, femur.floor, femur.scale))
        error = FineError(*map(np.array, zip(of_femur, tibia, strict=True)))
        model = replace(model, fine=replace(model.fine, error=error, rim_error=rim))
        table = compare(model, knees)
        widths, rims = table.dropna(subset="x"), table[table.measure == RIM_DISTANCE]
        for side, rows in widths.groupby(widths.x > 0.5):
            sd[:, int(side)] *= [
                _understatement(half) for _, half in rows.groupby(rows.sd > rows.sd.median())
            ]
            for knot, near in rows.groupby(np.abs(rows.x.to_numpy()[:, None] - KNOTS).argmin(axis=1)):
                course[knot] *= _understatement(near) / _understatement(rows)
        # By the median, or the few rims that are missed behind the femur would lift the rest off their edge.
        rim = FineError(rim.bias - rims.error.median(), rim.floor, rim.scale * _understatement(rims))
    widest = float(np.quantile(np.where(widths.ok, widths.sd, widths.sd.max()), 1 - REVIEWED))
    return replace(model, calibration=replace(model.calibration, widest_sd=widest))


def widen_beside_joint(model: alssm.Model, data: Path) -> alssm.Model:
    """The model whose band, away from the joint, holds 90% of two readings that no network of ours made."""
    readings = [read_outlines(f"knee-{name}-reading", "knee", "test") for name in ("second", "raw")]
    ratios = []
    for name in readings[0]:
        found = model.find(alssm.read_radiograph(data / KNEES / name))[0]
        view, draws = found.detection.view, found.draws
        for outline in (outline for each in readings for outline in each.get(name, ())):
            bone = model.anatomy.bone_names.index(outline.name)
            nearest = find_nearest(draws.mean[bone], view.from_image(outline.points), outline.closed)
            scored = nearest.beside & draws.visible[bone] & view.sees(draws.mean[bone], LABEL_MARGIN)
            ratios.extend(np.abs(nearest.distance / draws.sd[bone])[scored & (model.fine.zone[bone] == 0)])
    return set_variance_factors(model, VarianceFactors(float(np.quantile(ratios, 0.9)) / INTERVAL_SDS))


def judge_beside_joint(model: alssm.Model, knees: list[ReadKnee]) -> alssm.Model:
    """The model that doubts an outline by its part beside the joint, where that is among the least sure."""
    limits = replace(model.calibration.limits, judged_from_joint=ZONE_REACH[1], judged_from_frame=FRAME_REACH)
    sd = np.array(
        [limits.average_sd(each.coarse.draws, each.coarse.detection.view, model.template) for each in knees]
    )
    usual = np.median(sd, axis=0)
    limits = replace(limits, doubtful_sd=float(np.quantile((sd / usual).max(axis=1), 1 - DOUBTED_OUTLINES)))
    return replace(model, calibration=replace(model.calibration, sd=tuple(usual.tolist()), limits=limits))


def calibrate_on_readers(model: alssm.Model, training_set: TrainingSet, data: Path) -> alssm.Model:
    """The model with one calibrated posterior. The femur's surface keeps its sd from held-out labels."""
    # The held-out labels began as a coarse network's outlines, so they favour the U-net. Phantoms do not.
    detections = detect_held_out(model, training_set, ignore_progress)
    model = replace(model, fine=calibrate_fine_stage(model, detections, shares=np.ones(1)))
    before = model.calibration.variance_factors["fit/default"].points
    model = widen_beside_joint(model, data)
    narrower = before / model.calibration.variance_factors["fit/default"].points
    error = replace(model.fine.error, scale=model.fine.error.scale * narrower)
    model = replace(model, fine=replace(model.fine, error=error))
    knees = fit_read_knees(model, data)
    return fit_to_readings(judge_beside_joint(model, knees), knees)
