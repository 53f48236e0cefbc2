"""From a training set and a trained network to a calibrated model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial

import numpy as np

from napari_alssm.detection.detection import Detection, choose_nearest
from napari_alssm.detection.detector import Detector
from napari_alssm.detection.locate import Locator
from napari_alssm.fitting.calibration import Calibration
from napari_alssm.fitting.fine import FineStage
from napari_alssm.model.card import Card
from napari_alssm.model.model import Model
from napari_alssm.model.variant import Variant
from napari_alssm.priors.gplvm import BoneModel, Kernel
from napari_alssm.progress import Progress, ProgressCallback
from napari_alssm.sampling.seise import SeiseModel
from napari_alssm.training.calibrate import Detections, Fold, calibrate, calibrate_paper_fit, is_found
from napari_alssm.training.edge_bias import learn_edge_bias
from napari_alssm.training.gplvm import train_gplvm
from napari_alssm.training.knee_paper import calibrate_seise, learn_seise
from napari_alssm.training.noise_level import calibrate_noise_level
from napari_alssm.training.stretching import stretch_shapes
from napari_alssm.training.training_set import TrainingSet

MOST_SHAPES = 300
"""A bone's outlines are thinned to at most this many, because every fit slows with their number."""
STEPS_A_PRESET_CASE, MOST_PRESET_CASES = 160, 10
"""A paper's preset is slow to calibrate, so it gets as many cases as a run of the network's steps can afford.

Steps stand in for the clock, so that a card's steps repeat a timed run exactly.
"""


@dataclass(frozen=True, eq=False)
class Priors:
    """The parts of a model that are learned without the network."""

    bones: tuple[BoneModel, ...]
    seise: SeiseModel

    def put_in(self, model: Model) -> Model:
        """The model with these in place of its own, and with its calibration."""
        return replace(model, bones=self.bones, seise=replace(self.seise, weight=model.seise.weight))


def learn_priors(
    training_set: TrainingSet,
    kernel: Kernel,
    dimensions: int | None,
    among: np.ndarray | None = None,
    stretched: bool = False,
) -> tuple[list[Priors], Priors]:
    """The priors without each fold's held-out examples, and those with them.

    The GPLVM is trained once. Without the held-out shapes it is conditioned on the others alone.
    `among` marks the examples whose shapes may be learned. Few shapes are joined by `stretched` copies.
    """
    chosen, registered = np.zeros_like(training_set.held), training_set.geometry.bones
    for bone in registered:
        cases = [case for case in bone.cases if among is None or among[case]]
        chosen[cases[:: math.ceil(len(cases) / MOST_SHAPES)]] = True
    drawn = [bone.shapes[chosen[bone.cases]] for bone in registered]
    shapes, originals = zip(
        *(stretch_shapes(each) if stretched else (each, slice(None)) for each in drawn), strict=True
    )
    gplvms = [train_gplvm(each.reshape(len(each), -1), kernel, dimensions) for each in shapes]

    def condition(held: np.ndarray) -> tuple[BoneModel, ...]:
        bones = []
        for name, bone, gplvm, own in zip(
            training_set.anatomy.bone_names, registered, gplvms, originals, strict=True
        ):
            kept = ~held[bone.cases][chosen[bone.cases]][own]
            bones.append(
                BoneModel(name, bone.closed, replace(gplvm, latent=gplvm.latent[kept], data=gplvm.data[kept]))
            )
        return tuple(bones)

    seise = learn_seise(training_set, chosen & ~training_set.held)  # only the first fold calibrates it
    folds = [Priors(condition(held), seise) for held in training_set.folds]
    return folds, Priors(condition(np.zeros_like(chosen)), learn_seise(training_set, chosen))


@dataclass(frozen=True, eq=False)
class Networks:
    """The parts of a model that are networks: the U-net's `weights`, the fine stage and the detector."""

    weights: dict[str, np.ndarray]
    fine: FineStage | None
    detector: Detector | None


def try_fold(
    training_set: TrainingSet,
    priors: Priors,
    networks: Networks,
    card: Card,
    progress: ProgressCallback,
    constants: Calibration | None = None,
) -> Fold:
    """The model of what is not held out, under the given `constants`, and what it finds of the rest."""
    model = Model(
        training_set.anatomy.model_copy(update={"variants": ()}),
        card,
        priors.bones,
        training_set.geometry.pose,
        training_set.template,
        networks.weights,
        constants or Calibration(),
        priors.seise,
        networks.fine,
        networks.detector,
    )
    model = learn_edge_bias(model, training_set, ~training_set.held)
    detections = detect_held_out(model, training_set, progress)
    fold = Fold(model, int(training_set.held.sum()), detections)
    if any(is_found(model, *each) for each in detections):
        return fold
    indices = np.flatnonzero(training_set.held).tolist()
    at_labels = [
        (training_set.examples[index], _match_label(model, training_set, index)) for index in indices
    ]
    return replace(fold, at_labels=at_labels)


def calibrate_model(folds: Sequence[Fold], progress: ProgressCallback) -> Model:
    """The first fold's model, with every method calibrated."""
    model, found = calibrate(folds)
    count = min(max(sum(model.card.steps) // STEPS_A_PRESET_CASE, 2), MOST_PRESET_CASES)
    model = calibrate_paper_fit(calibrate_noise_level(model, found), found[: 4 * count])
    report = partial(progress, Progress("Calibrating the knee paper's sampler", 0.76))
    return calibrate_seise(model, found[:count], report)


def add_variant(model: Model, part: Model) -> Model:
    """The model with the calibrated model of one of its variants."""
    own = {each.name: getattr(part, each.name) for each in fields(Variant) if each.name != "name"}
    anatomy = model.anatomy.model_copy(update={"variants": (*model.anatomy.variants, part.anatomy)})
    return replace(model, anatomy=anatomy, variants=(*model.variants, Variant(part.anatomy.name, **own)))


def detect_held_out(model: Model, training_set: TrainingSet, progress: ProgressCallback) -> Detections:
    """What the search of its whole image finds of each held-out example, as `Model.fit` searches."""
    locator = Locator({"": replace(model.matcher, recognises=lambda each: each.support > 0)}, model.detector)
    locate, detections = lru_cache(1)(lambda case: locator.locate(case.read())), []
    for index in np.flatnonzero(training_set.held).tolist():
        progress(Progress("Calibrating", 0.74))
        example = training_set.examples[index]
        if found := locate(example.case):
            middle = max(
                example.outlines.values(), key=lambda each: np.ptp(each.points, axis=0).max()
            ).points.mean(axis=0)
            detections.append((example, choose_nearest(found, middle)))
    return detections


def _match_label(model: Model, training_set: TrainingSet, index: int) -> Detection:
    view = training_set.geometry.view_of(index, training_set.examples[index].case.read())
    return model.matcher.match_upright(view, training_set.inverted[index], view.mirrored)
