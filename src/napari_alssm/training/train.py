"""Training a whole model from a dataset."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from napari_alssm import __version__
from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.evidence.pretrained import DEFAULT_ENCODER, load_pretrained
from napari_alssm.evidence.unet import UNet, export_weights
from napari_alssm.inference.locate import Box, Sighting
from napari_alssm.io.dataset import Case, read_dataset
from napari_alssm.model.calibration import Calibration
from napari_alssm.model.card import Card
from napari_alssm.model.file import load_model
from napari_alssm.model.model import BoneModel, Model
from napari_alssm.priors.gplvm import Kernel
from napari_alssm.progress import Progress, ProgressCallback, ignore_progress
from napari_alssm.threads import single_threaded_blas
from napari_alssm.training.calibrate import calibrate
from napari_alssm.training.examples import Example, hold_out, list_examples
from napari_alssm.training.gplvm import train_gplvm
from napari_alssm.training.lessons import prepare_lesson
from napari_alssm.training.network import RATES, train_network
from napari_alssm.training.shapes import keep_registrable, learn_geometry

STEPS_AN_EXAMPLE, ENOUGH_STEPS = 30, 1500
"""The network stops after the larger of these, if time does not stop it first."""


@single_threaded_blas
def train(
    dataset: str | Path | Sequence[Case],
    *,
    anatomy: str | Path | Anatomy | None = None,
    start: str | Path | Model | None = None,
    minutes: float = 5.0,
    steps: int | Sequence[int] | None = None,
    seed: int = 0,
    encoder: str | Path | None = DEFAULT_ENCODER,
    kernel: Kernel = "ard",
    dimensions: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Learn shapes, poses and the U-net from outlines, and calibrate on a held-out fifth of them.

    Parameters
    ----------
    dataset
        A dataset folder, or cases from `read_dataset`.
    anatomy
        A shipped name or a TOML file. By default it is inferred from the labels.
    start
        A model whose network to carry on from, also for another anatomy.
    minutes
        The limit for all of training.
    steps
        The network's steps, instead of a time limit: a number, or a card's `steps` to repeat its run.
    encoder
        A ResNet-18 by its name on the Hugging Face hub or in a folder; None for random weights.
    kernel, dimensions
        Of the GPLVM. By default Q is chosen from the relevances.
    """
    began = time.monotonic()
    if not minutes > 0:
        raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
    progress(Progress("Reading the dataset", 0.0))
    source = str(dataset) if isinstance(dataset, str | Path) else "The dataset"
    cases = read_dataset(dataset) if isinstance(dataset, str | Path) else list(dataset)
    earlier = load_model(start) if isinstance(start, str | Path) else start
    anatomy = _choose_anatomy(cases, anatomy, earlier)
    examples = keep_registrable([each for case in cases for each in list_examples(case, anatomy)], anatomy)
    held = hold_out(examples, anatomy, seed, source)
    network = _start_network(anatomy, earlier, encoder, seed)

    progress(Progress("Putting outlines in correspondence", 0.01))
    geometry = learn_geometry(examples, anatomy, source)
    bones = []
    for name, bone in zip(anatomy.bone_names, geometry.bones, strict=True):
        progress(Progress("Learning shapes", 0.02))
        shapes = bone.shapes[~held[bone.cases]]
        if len(shapes) < 2:
            raise InputError(f"{source} has too few outlines of {name} that are all open or all closed.")
        bones.append(
            BoneModel(name, bone.closed, train_gplvm(shapes.reshape(len(shapes), -1), kernel, dimensions))
        )

    on_image = defaultdict(list)
    for example in examples:
        on_image[example.case.path].append(example)
    prepared = []
    for index in np.flatnonzero(~held):
        progress(Progress("Preparing images", 0.03))
        prepared.append(
            prepare_lesson(geometry, index, on_image[examples[index].case.path], anatomy.bone_names)
        )
    lessons, profiles, drawn = zip(*prepared, strict=True)
    seen = np.array(drawn)[..., None]
    layout = replace(
        geometry.layout, profiles=np.sum(profiles * seen, axis=0) / np.maximum(seen.sum(axis=0), 1)
    )

    # Calibrating costs about as much for each held-out case as all the work so far did for five cases.
    spent = time.monotonic() - began
    seconds = (
        max(57 * minutes - spent * (1 + 5 * held.mean()) - 2, 15 * minutes) if steps is None else math.inf
    )
    taken = train_network(
        network,
        lessons,
        _plan_steps(max(STEPS_AN_EXAMPLE * len(lessons), ENOUGH_STEPS) if steps is None else steps),
        seconds,
        seed,
        lambda share, loss: progress(Progress("Training the network", 0.04 + 0.9 * share, loss)),
    )

    card = Card(
        __version__,
        data=f"{len(examples)} labelled instances on {len(on_image)} images",
        margin="the one that the training labels trace",
        training_cases=len(lessons),
        held_out_cases=int(held.sum()),
        encoder=earlier.identifier if earlier else Path(encoder).name if encoder else "random",
        seed=seed,
        steps=taken,
    )
    model = Model(anatomy, card, tuple(bones), geometry.pose, layout, export_weights(network), Calibration())
    sightings = []
    for index in np.flatnonzero(held):
        progress(Progress("Calibrating", 0.94 + 0.05 * held[:index].sum() / held.sum()))
        example = examples[index]
        if sighting := _sight(model, example, shared=len(on_image[example.case.path]) > 1):
            sightings.append((example, sighting))
    if not sightings:
        raise InputError(
            f"{source} gave a network that finds no held-out bone: train longer, or check the labels."
        )
    model = calibrate(model, sightings)[0]
    progress(Progress("Done", 1.0))
    return model


def _choose_anatomy(
    cases: Sequence[Case], named: str | Path | Anatomy | None, earlier: Model | None
) -> Anatomy:
    """The named anatomy; else that of the model carried on from, if it has the labelled bones; else inferred."""
    labelled = {outline.name for case in cases for outline in case.outlines}
    if named is None and earlier is not None and labelled <= set(earlier.anatomy.bone_names):
        named = earlier.anatomy
    if named is None:
        return infer_anatomy([case.outlines for case in cases])
    anatomy = load_anatomy(named)
    return anatomy.restricted_to(labelled & set(anatomy.bone_names) or labelled)


def _start_network(anatomy: Anatomy, earlier: Model | None, encoder: str | Path | None, seed: int) -> UNet:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = UNet(len(anatomy.bones) + 1)
    if earlier is None:
        if encoder is not None:
            load_pretrained(network.encoder, encoder)
        return network
    weights, outputs = export_weights(network), [*earlier.anatomy.bone_names, None]
    for row, name in enumerate([*anatomy.bone_names, None]):
        for part in ("head.weight", "head.bias") if name in outputs else ():
            weights[part][row] = earlier.weights[part][outputs.index(name)]
    weights |= {name: array for name, array in earlier.weights.items() if not name.startswith("head.")}
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


def _plan_steps(steps: int | Sequence[int]) -> list[int]:
    """The most steps on each stair of the learning rate."""
    plan = (
        np.diff(np.linspace(0, steps, len(RATES) + 1).round()) if isinstance(steps, int) else np.array(steps)
    )
    if len(plan) != len(RATES) or plan.sum() < 1:
        raise InputError(
            f"The steps must be a positive number, or the {len(RATES)} numbers of a model's card."
        )
    return [int(count) for count in plan]


def _sight(model: Model, example: Example, shared: bool) -> Sighting | None:
    """Locate a held-out example as any new image is located; in its own box if the image has others."""
    points = np.vstack([outline.points for outline in example.outlines.values()])
    box: Box | None = (*points.min(axis=0), *points.max(axis=0)) if shared else None
    return model.locator.locate(example.case.read(), box)
