"""Training a whole model from a dataset."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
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
from napari_alssm.inference.locate import Sighting
from napari_alssm.io.dataset import Case, read_dataset
from napari_alssm.io.discovery import SkipCallback, ignore_skip
from napari_alssm.model.calibration import Calibration
from napari_alssm.model.card import Card
from napari_alssm.model.file import load_model
from napari_alssm.model.model import BoneModel, Model
from napari_alssm.priors.gplvm import Kernel
from napari_alssm.progress import Progress, ProgressCallback, ignore_progress
from napari_alssm.threads import single_threaded_blas
from napari_alssm.training.calibrate import calibrate
from napari_alssm.training.edge_bias import learn_edge_bias
from napari_alssm.training.examples import Example
from napari_alssm.training.gplvm import train_gplvm
from napari_alssm.training.knee_paper import calibrate_sampling, learn_seise
from napari_alssm.training.material import Material, prepare_material
from napari_alssm.training.network import FIRST_RATES, LAST_RATES, Stage, train_network
from napari_alssm.training.noisier import calibrate_grain

STEPS_A_CASE, ENOUGH_STEPS = 35, 1500
"""The network stops after the larger of these, if time does not stop it first."""
SHORT_OF_LABELS = 0.25
"""A network with a larger held-out error, in view pixels, gains from taking the held-out cases in.

A better one would only train for longer, and leave its calibration behind.
"""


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
    on_skip: SkipCallback = ignore_skip,
) -> Model:
    """Learn shapes, poses and the U-net from outlines.

    A fifth of the cases is held out until the uncertainty has been calibrated on them. If the network
    proves short of labels, it then takes them in at a low learning rate.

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
    on_skip
        Told of each file of the folder that is left out, and why.
    """
    began = time.monotonic()
    if not minutes > 0:
        raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
    progress(Progress("Reading the dataset", 0.0))
    source = str(dataset) if isinstance(dataset, str | Path) else "The dataset"
    cases = read_dataset(dataset, on_skip=on_skip) if isinstance(dataset, str | Path) else list(dataset)
    earlier = load_model(start) if isinstance(start, str | Path) else start
    anatomy = _choose_anatomy(cases, anatomy, earlier)
    first_plan, last_plan = _plan_steps(
        max(STEPS_A_CASE * len(cases), ENOUGH_STEPS) if steps is None else steps
    )
    material = prepare_material(cases, anatomy, seed, source, progress)
    network, held = _start_network(anatomy, earlier, encoder, seed), material.held
    progress(Progress("Learning shapes", 0.03))
    bones = _learn_bones(material, ~held, kernel, dimensions)
    all_bones = _learn_bones(material, np.ones_like(held), kernel, dimensions)
    seise, all_seise = learn_seise(material, ~held), learn_seise(material, np.ones_like(held))

    def report(stage: str, start: float, end: float) -> Callable[[float, float], None]:
        return lambda share, loss: progress(Progress(stage, start + share * (end - start), loss))

    # Calibration takes about as long as the preparation did; the last stage takes up the difference.
    deadline = began + 57 * minutes - 1 if steps is None else math.inf
    seconds = max(0.75 * (deadline + began - 2 * time.monotonic()), 15 * minutes)
    first = Stage(FIRST_RATES, first_plan, seconds, report("Training the network", 0.04, 0.74))
    taken = train_network(network, material.choose_lessons(~held), material.layout.shape, first, seed)

    card = Card(
        __version__,
        data=f"{len(held)} instances on {len({each.case.path for each in material.examples})} images",
        margin="the one that the training labels trace",
        training_cases=len(held),
        held_out_cases=int(held.sum()),
        encoder=earlier.identifier if earlier else Path(encoder).name if encoder else "random",
        seed=seed,
        steps=taken,
    )
    pose, layout = material.geometry.pose, material.layout
    model = Model(anatomy, card, bones, pose, layout, export_weights(network), Calibration(), seise)
    model = learn_edge_bias(model, material, ~held)
    model, found = calibrate(model, _sight_held_out(model, material, source, progress))
    model = calibrate_sampling(model, found, sum(taken), progress)
    model = calibrate_grain(model, found)
    model = replace(model, seise=replace(all_seise, weight=model.seise.weight))

    if model.card.error < SHORT_OF_LABELS * layout.pixel_scale:
        last_plan = [0] * len(last_plan)
    elif steps is None:
        last_plan = np.minimum(last_plan, sum(taken) // len(first_plan)).tolist()
    last = Stage(
        LAST_RATES, last_plan, deadline - time.monotonic(), report("Adding the held-out cases", 0.8, 1)
    )
    lessons = [*material.choose_lessons(~held), *material.choose_lessons(held) * 3]
    taken += train_network(network, lessons, layout.shape, last, seed + 1)
    model = replace(model, card=replace(model.card, steps=taken), bones=all_bones)
    if any(taken[len(first_plan) :]):
        model = learn_edge_bias(replace(model, weights=export_weights(network)), material, np.ones_like(held))
    progress(Progress("Done", 1.0))
    return model


def _learn_bones(
    material: Material, chosen: np.ndarray, kernel: Kernel, dimensions: int | None
) -> tuple[BoneModel, ...]:
    """Each bone's GPLVM, from the chosen examples."""
    bones = []
    for name, bone in zip(material.anatomy.bone_names, material.geometry.bones, strict=True):
        shapes = bone.shapes[chosen[bone.cases]]
        bones.append(
            BoneModel(name, bone.closed, train_gplvm(shapes.reshape(len(shapes), -1), kernel, dimensions))
        )
    return tuple(bones)


def _choose_anatomy(
    cases: Sequence[Case], named: str | Path | Anatomy | None, earlier: Model | None
) -> Anatomy:
    """The named anatomy; else the earlier model's, if it has the labelled bones; else an inferred one."""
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


def _plan_steps(steps: int | Sequence[int]) -> tuple[list[int], list[int]]:
    """The most steps on each stair of the first stage, and of the last."""
    stairs = len(FIRST_RATES) + len(LAST_RATES)
    plan = np.diff(np.linspace(0, steps, stairs + 1).round()) if isinstance(steps, int) else np.array(steps)
    if len(plan) != stairs or plan.sum() < 1:
        raise InputError(f"The steps must be a positive number, or the {stairs} numbers of a model's card.")
    counts = plan.astype(int).tolist()
    return counts[: len(FIRST_RATES)], counts[len(FIRST_RATES) :]


def _sight_held_out(
    model: Model, material: Material, source: str, progress: ProgressCallback
) -> list[tuple[Example, Sighting]]:
    """Locate each held-out example as any new image is located; in its own box if the image has others."""
    on_image, sightings = Counter(example.case.path for example in material.examples), []
    for example in compress(material.examples, material.held):
        progress(Progress("Calibrating", 0.74))
        points = np.vstack([outline.points for outline in example.outlines.values()])
        box = (*points.min(axis=0), *points.max(axis=0)) if on_image[example.case.path] > 1 else None
        if sighting := model.locator.locate(example.case.read(), box):
            sightings.append((example, sighting))
    if not sightings:
        raise InputError(
            f"{source} gave a network that finds no held-out bone: train longer, or check the labels."
        )
    return sightings
