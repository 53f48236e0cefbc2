"""Train the detector, and write its weights into the package.

A first round learns from the full-resolution hands and phantoms. It labels the small hands for the second,
which adds the real knees. WORK keeps the first round, so a stopped run carries on.
"""

from collections.abc import Sequence
from pathlib import Path

import detector_scenes as scenes
import harsh
import numpy as np
import torch
import typer
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.nn import functional

from napari_alssm.detection.detector import AXIS, DIGIT, HEAT, KINDS, KNEE, OUTPUTS, SIZE, WEIGHTS
from napari_alssm.evidence.pretrained import IMAGENET, load_pretrained
from napari_alssm.evidence.unet import UNet, export_weights, import_weights, restore_unet
from napari_alssm.progress import Progress
from napari_alssm.terminal import show_progress
from napari_alssm.training.exposure import Variation
from napari_alssm.training.unet.network import FIRST_RATES, Course, Stage, train_network

SIDE, BATCH = 144, 7
STEPS = 1200, 2400
GRID = (np.arange(SIDE) - (SIDE - 1) / 2)[:, None] + 1j * (np.arange(SIDE) - (SIDE - 1) / 2)


class Patches:
    """Draws from groups of scenes, each group with its weight."""

    def __init__(self, groups: Sequence[tuple[float, list[scenes.Scene]]], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.groups = [group for _, group in groups]
        self.chances = np.array([weight for weight, _ in groups]) / sum(weight for weight, _ in groups)

    def draw(self) -> tuple[Tensor, Tensor, Tensor]:
        groups = [self.groups[each] for each in self.rng.choice(len(self.groups), BATCH, p=self.chances)]
        images, targets, known = map(
            torch.cat, zip(*(self._cut(each[self.rng.integers(len(each))]) for each in groups), strict=True)
        )
        return Variation(self.rng, BATCH, (SIDE, SIDE)).expose(images / 1.5) * 1.5, targets, known

    def _cut(self, scene: scenes.Scene) -> tuple[Tensor, Tensor, Tensor]:
        """A patch at any angle. Some are inverted or far off the scale, and then hold nothing to keypoint."""
        rng, size = self.rng, np.array(scene.levels[0].shape[2:])
        is_off, is_inverted, is_cropped = rng.random(3) < (0.13, 0.07, 0.25)
        scale = scenes.ZOOM * np.exp(
            rng.choice([-rng.uniform(1.1, 1.6), *rng.uniform(1, 2.8, 3)])
            if is_off
            else rng.uniform(-0.55, 0.55)
        )
        kind, _, frame = scene.joints[rng.integers(len(scene.joints))] if scene.joints else (None, None, None)
        if frame is not None and (is_cropped or rng.random() < 0.85):
            centre = frame.shift + complex(*rng.normal(size=2)) * (
                0.12 * abs(frame.factor) if is_cropped else 25 * scale
            )
            is_upright = rng.random() < (0.7 if kind == KNEE or is_cropped else 0.2)
            angle = np.angle(-frame.factor) + 0.15 * rng.normal() if is_upright else rng.uniform(0, 2 * np.pi)
        else:
            centre, angle = complex(*rng.random(2) * size), rng.uniform(0, 2 * np.pi)
        offsets = scale * (GRID.real + 1j * GRID.imag * rng.choice([-1, 1]) * np.exp(0.07 * rng.normal()))
        where = centre + np.exp(1j * angle) * offsets
        level = scene.levels[int(np.clip(np.log2(scale) + 0.3, 0, len(scene.levels) - 1))]
        grid = np.stack([(where.imag + 0.5) / size[1], (where.real + 0.5) / size[0]], axis=-1) * 2 - 1
        image = functional.grid_sample(
            level.float(), torch.from_numpy(grid[None]).float(), padding_mode="border", align_corners=False
        )
        image, seen = harsh.process(image, rng), torch.from_numpy(np.abs(grid).max(axis=-1) <= 1)
        if is_cropped and not is_off:
            reach = rng.uniform(0.6, 1.2) * abs(frame.factor) / scale if frame else 30
            reaches = reach * np.exp(rng.exponential(0.6, (2, 2)) * (rng.random() < 0.5))
            image, inside = harsh.crop(image, *(SIDE / 2 + reaches * [[-1], [1]]).round().astype(int))
            seen &= inside
        image = harsh.standardise(image, seen)
        if not is_cropped:  # the rest of a film sets the levels
            image = (image + rng.uniform(-0.2, 0.8)) * np.exp(rng.uniform(-0.6, 0.5))
        targets = _paint([] if is_off or is_inverted else scene.joints, where, scale)
        known = seen.repeat(len(KINDS), 1, 1)
        known[KNEE + 1 :] &= scene.has_all_fingers or bool(is_inverted or is_off)
        return -image if is_inverted else image, torch.from_numpy(targets)[None], known[None]


def _paint(joints: list[scenes.Joint], where: np.ndarray, scale: float) -> np.ndarray:
    """The detector's right outputs, as chances, for a patch whose pixels lie at `where`."""
    targets = np.zeros((OUTPUTS, SIDE, SIDE), np.float32)
    steps = np.array([where[1, 0], where[0, 1]]) - where[0, 0]
    for kind, digit, frame in joints:
        spread = (0.1 if kind == KNEE else 0.22) * abs(frame.factor)
        heat = np.exp(-0.5 * np.abs(where - frame.shift).astype(np.float32) ** 2 / spread**2)
        near = heat > 0.1
        targets[kind] = np.maximum(targets[kind], heat)
        axis = np.linalg.solve([steps.real, steps.imag], [frame.factor.real, frame.factor.imag])
        targets[AXIS, near] = axis[:, None] / np.linalg.norm(axis)
        targets[SIZE, near] = np.log(abs(frame.factor) / scale / KINDS[kind].width)
        targets[DIGIT, near] = (np.arange(DIGIT.stop - DIGIT.start) == digit)[:, None]
    return targets


def measure_loss(outputs: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    heat = targets[:, HEAT]
    weights = (heat * known).amax(dim=1)
    detecting = functional.binary_cross_entropy_with_logits(
        outputs[:, HEAT], heat, known.float(), reduction="sum"
    )
    naming = -(targets[:, DIGIT] * outputs[:, DIGIT].log_softmax(dim=1)).sum(dim=1)
    framing = (outputs - targets)[:, AXIS.start :].abs().sum(dim=1) + (outputs - targets)[:, SIZE].abs()
    return (detecting + ((0.7 * naming + framing) * weights).sum()) / (BATCH * 300)


def run_round(network: UNet, patches: Patches, steps: int) -> None:
    with show_progress() as progress:
        plan = [steps // len(FIRST_RATES)] * len(FIRST_RATES)
        stage = Stage(
            FIRST_RATES, plan, np.inf, lambda share, loss: progress(Progress("Training", share, loss))
        )
        train_network(network, Course(patches.draw, patches.draw, measure_loss), stage)


def main(data: Path, work: Path, rounds: int = 2) -> None:
    rng, first = np.random.default_rng(0), work / "detector-first.safetensors"
    torch.manual_seed(0)
    network, hands = UNet(OUTPUTS), scenes.list_hands(data)
    legs, fingers, clutter = (
        scenes.simulate_legs(40, rng),
        scenes.simulate_fingers(20, rng),
        scenes.simulate_clutter(40, rng),
    )
    if not first.exists():
        load_pretrained(network.encoder, IMAGENET)
        with torch.no_grad():
            network.head.weight *= 0.1
            network.head.bias[:] = 0
            network.head.bias[HEAT] = -1.3
        run_round(network, Patches([(16, hands), (2, legs), (1, fingers), (1, clutter)], 1), STEPS[0])
        work.mkdir(parents=True, exist_ok=True)
        save_file(export_weights(network), first)
    if rounds > 1:
        import_weights(network, load_file(first))
        small, others = scenes.label_small_images(data, restore_unet(load_file(first)))
        print(f"{len(small)} small hands were labelled, and {len(others)} images were not.")
        knees = scenes.list_knees(data, legs)
        groups = [(32, hands), (24, small), (8, others), (24, knees), (5, legs), (4, fingers), (3, clutter)]
        run_round(network, Patches(groups, 2), STEPS[1])
        save_file(export_weights(network), WEIGHTS)


if __name__ == "__main__":
    main.__doc__ = __doc__
    typer.run(main)
