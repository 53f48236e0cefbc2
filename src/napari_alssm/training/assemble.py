"""From a training set and a trained network to a calibrated model."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_alssm.detection.detection import Detection, choose_nearest
from napari_alssm.detection.locate import locate
from napari_alssm.errors import InputError
from napari_alssm.fitting.calibration import Calibration
from napari_alssm.fitting.fine import FineStage
from napari_alssm.model.card import Card
from napari_alssm.model.model import BoneModel, Model
from napari_alssm.priors.gplvm import Kernel
from napari_alssm.progress import Progress, ProgressCallback
from napari_alssm.sampling.seise import SeiseModel
from napari_alssm.training.calibrate import calibrate, calibrate_paper_fit
from napari_alssm.training.edge_bias import learn_edge_bias
from napari_alssm.training.examples import Example
from napari_alssm.training.gplvm import train_gplvm
from napari_alssm.training.knee_paper import calibrate_seise, learn_seise
from napari_alssm.training.noise_level import calibrate_noise_level
from napari_alssm.training.training_set import TrainingSet

MOST_SHAPES = 300
"""A bone's outlines are thinned to at most this many, because every fit slows with their number."""
STEPS_A_SEARCH, MOST_SEARCHES = 160, 10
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
    training_set: TrainingSet, kernel: Kernel, dimensions: int | None, among: np.ndarray | None = None
) -> tuple[Priors, Priors]:
    """The priors without the held-out examples, and with them.

    The GPLVM is trained once. Without the held-out shapes it is conditioned on the others alone.
    `among` marks the examples whose shapes may be learned.
    """
    chosen, training_bones, all_bones = np.zeros_like(training_set.held), [], []
    for bone in training_set.geometry.bones:
        cases = [case for case in bone.cases if among is None or among[case]]
        chosen[cases[:: math.ceil(len(cases) / MOST_SHAPES)]] = True
    for name, bone in zip(training_set.anatomy.bone_names, training_set.geometry.bones, strict=True):
        shapes, kept = bone.shapes[chosen[bone.cases]], ~training_set.held[bone.cases][chosen[bone.cases]]
        gplvm = train_gplvm(shapes.reshape(len(shapes), -1), kernel, dimensions)
        without_held = replace(gplvm, latent=gplvm.latent[kept], data=gplvm.data[kept])
        all_bones.append(BoneModel(name, bone.closed, gplvm))
        training_bones.append(BoneModel(name, bone.closed, without_held))
    return (
        Priors(tuple(training_bones), learn_seise(training_set, chosen & ~training_set.held)),
        Priors(tuple(all_bones), learn_seise(training_set, chosen)),
    )


def assemble_model(
    training_set: TrainingSet,
    priors: Priors,
    weights: dict[str, np.ndarray],
    fine: FineStage | None,
    card: Card,
    progress: ProgressCallback,
    constants: Calibration | None = None,
) -> Model:
    """The model, calibrated on the training set's held-out examples, under the given `constants`."""
    pose, template = training_set.geometry.pose, training_set.template
    model = Model(
        training_set.anatomy,
        card,
        priors.bones,
        pose,
        template,
        weights,
        constants or Calibration(),
        priors.seise,
        fine,
    )
    model = learn_edge_bias(model, training_set, ~training_set.held)
    model, found = calibrate(model, detect_held_out(model, training_set, progress))
    searches = min(max(sum(card.steps) // STEPS_A_SEARCH, 2), MOST_SEARCHES)
    model = calibrate_paper_fit(calibrate_noise_level(model, found), found[: 4 * searches])
    report = partial(progress, Progress("Calibrating the knee paper's sampler", 0.76))
    return calibrate_seise(model, found[:searches], report)


def detect_held_out(
    model: Model, training_set: TrainingSet, progress: ProgressCallback
) -> list[tuple[Example, Detection]]:
    """Locate each held-out example as any new image is located; at its label if the image has others."""
    on_image, detections = Counter(example.case.path for example in training_set.examples), []
    matcher = replace(model.matcher, recognises=lambda each: each.support > 0)
    for index in np.flatnonzero(training_set.held).tolist():
        progress(Progress("Calibrating", 0.74))
        example = training_set.examples[index]
        image = example.case.read()
        labelled = training_set.geometry.view_of(index, image)
        if on_image[example.case.path] > 1:
            polarities = [matcher.match_upright(labelled, inverted) for inverted in (False, True)]
            detections.append((example, max(polarities, key=lambda each: each.score)))
        elif found := locate(matcher, image):
            detections.append((example, choose_nearest(found, labelled.to_image(labelled.centre))))
    if not detections:
        raise InputError(
            f"{training_set.source} gave a network that finds no held-out bone: "
            "train longer, or check the labels."
        )
    return detections
