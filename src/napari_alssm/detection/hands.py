"""From detected joints to fingers, and from fingers to hands in which each has its name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from napari_alssm.detection.detector import DIGITS, DIP, KINDS, KNEE, MCP, PIP, Keypoint
from napari_alssm.geometry.outline import Side

FINGERS = DIGITS[1:]
REACH = {DIP: 4.15, PIP: 2.6, MCP: 0.0}
"""How far beyond the knuckle each joint lies, in widths of the knuckle."""
NEIGHBOUR_REACH = 3.2
"""Knuckles nearer than this many widths are one hand's. It spans one missed finger."""
SURE_NAMES = 3.0
"""The log-odds by which a hand's naming must beat the next best."""


@dataclass(frozen=True)
class Place:
    """Which finger of which hand. `side` is as displayed: fingers up, a right thumb is on the left."""

    hand: int
    side: Side
    finger: str
    is_sure: bool


@dataclass(frozen=True, eq=False)
class Ray:
    """The detected joints of one knee or finger, from the body outwards."""

    keypoints: tuple[Keypoint, ...]
    place: Place | None = None

    @property
    def digits(self) -> np.ndarray:
        return np.sum([np.maximum(keypoint.digits, -6) for keypoint in self.keypoints], axis=0)

    @property
    def axis(self) -> complex:
        """Along the finger, as long as its knuckle is wide."""
        return self.keypoints[0].frame.factor * KINDS[MCP].width / KINDS[self.keypoints[0].kind].width

    @property
    def knuckle(self) -> complex:
        """Where its MCP joint is, or would be."""
        return self.keypoints[0].frame.shift - REACH[self.keypoints[0].kind] * self.axis


def link_joints(keypoints: Sequence[Keypoint]) -> list[Ray]:
    """Each knee alone, and each finger's joints together, with their place if they are part of a hand."""
    rays = [Ray((keypoint,)) for keypoint in keypoints if keypoint.kind == MCP]
    for kind in (PIP, DIP):
        loose = [keypoint for keypoint in keypoints if keypoint.kind == kind]
        costs = np.array([[_measure_misfit(ray, keypoint) for keypoint in loose] for ray in rays])
        taken = set()
        while costs.size and costs.min() < 3:
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            rays[row] = Ray((*rays[row].keypoints, loose[column]))
            costs[row], costs[:, column] = np.inf, np.inf
            taken.add(column)
        rays += [Ray((keypoint,)) for number, keypoint in enumerate(loose) if number not in taken]
    fingers = [ray for ray in rays if ray.digits.argmax() > 0]
    rays = _name_fingers(fingers) if any(len(ray.keypoints) > 1 for ray in fingers) else rays
    if any(ray.place for ray in rays):  # beside a hand, a lone joint is its thumb's or its wrist's
        rays = [ray for ray in rays if ray.place or len(ray.keypoints) > 1]
    return [Ray((keypoint,)) for keypoint in keypoints if keypoint.kind == KNEE] + rays


def _measure_misfit(ray: Ray, keypoint: Keypoint) -> float:
    """How badly a keypoint would carry a ray on, in about standard deviations."""
    last = ray.keypoints[-1]
    step, usual = (
        keypoint.frame.shift - last.frame.shift,
        (REACH[keypoint.kind] - REACH[last.kind]) * abs(ray.axis),
    )
    if abs(step) < usual / 4:
        return np.inf
    turns = np.angle(step / np.array([last.frame.factor, keypoint.frame.factor]))
    disagreement = 1 - np.exp(keypoint.digits) @ np.exp(last.digits)
    sizes = np.log([abs(step) / usual, abs(Ray((keypoint,)).axis / ray.axis)])
    skipped = last.kind - keypoint.kind - 1
    return float(np.linalg.norm([*sizes / 0.25, *turns / 0.25, disagreement, 2 * skipped]))


def _name_fingers(rays: list[Ray]) -> list[Ray]:
    """Group the rays by hand and name them. A ray with no neighbour stays unnamed."""
    axes, knuckles = np.array([(ray.axis, ray.knuckle) for ray in rays]).T
    near = np.abs(knuckles - knuckles[:, None]) < NEIGHBOUR_REACH * np.abs(axes)
    ratios = np.log(axes / axes[:, None])
    alike = (np.abs(ratios.real) < 0.5) & (np.abs(ratios.imag) < 1)
    count, labels = connected_components(near & alike, directed=False)
    named = []
    for hand in range(count):
        own = [ray for ray, label in zip(rays, labels, strict=True) if label == hand]
        own = sorted(own, key=lambda ray: -sum(keypoint.chance for keypoint in ray.keypoints))[: len(FINGERS)]
        linked = sum(len(ray.keypoints) > 1 for ray in own)
        is_hand = linked > 1 or (linked and len(own) > 2)  # one stray keypoint beside a finger makes no hand
        named += _name_hand(own, hand) if is_hand else own
    return named


def _name_hand(rays: list[Ray], hand: int) -> list[Ray]:
    """The side, and the names in order across the hand, that agree best with the detector's votes."""
    axis = np.mean([ray.axis for ray in rays])
    rightwards = sorted(rays, key=lambda ray: -(ray.knuckle / axis).imag)
    choices: list[tuple[float, Side, list[tuple[Ray, int]]]] = []
    sides: dict[Side, list[Ray]] = {"right": rightwards, "left": rightwards[::-1]}
    for side, ordered in sides.items():
        for digits in combinations(range(1, len(DIGITS)), len(rays)):
            pairs = list(zip(ordered, digits, strict=True))
            choices.append((sum(ray.digits[digit] for ray, digit in pairs), side, pairs))
    (best, side, pairs), (second, *_) = sorted(choices, key=lambda choice: -choice[0])[:2]
    is_sure = bool(best - second > SURE_NAMES)
    return [replace(ray, place=Place(hand, side, DIGITS[digit], is_sure)) for ray, digit in pairs]
