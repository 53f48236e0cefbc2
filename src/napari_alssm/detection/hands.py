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
class FingerLabel:
    """Which finger of which hand. `side` is as displayed: fingers up, a right thumb is on the left."""

    hand: int
    side: Side
    finger: str
    is_sure: bool


@dataclass(frozen=True, eq=False)
class JointChain:
    """The detected joints of one knee or finger, from the body outwards."""

    keypoints: tuple[Keypoint, ...]
    label: FingerLabel | None = None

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


def link_joints(keypoints: Sequence[Keypoint]) -> list[JointChain]:
    """Each knee alone, and each finger's joints together, with its label if they are part of a hand."""
    chains = [JointChain((keypoint,)) for keypoint in keypoints if keypoint.kind == MCP]
    for kind in (PIP, DIP):
        loose = [keypoint for keypoint in keypoints if keypoint.kind == kind]
        costs = np.array([[_measure_misfit(chain, keypoint) for keypoint in loose] for chain in chains])
        taken = set()
        while costs.size and costs.min() < 3:
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            chains[row] = JointChain((*chains[row].keypoints, loose[column]))
            costs[row], costs[:, column] = np.inf, np.inf
            taken.add(column)
        chains += [JointChain((keypoint,)) for number, keypoint in enumerate(loose) if number not in taken]
    fingers = [chain for chain in chains if chain.digits.argmax() > 0]
    chains = _name_fingers(fingers) if any(len(chain.keypoints) > 1 for chain in fingers) else chains
    if any(chain.label for chain in chains):  # beside a hand, a lone joint is its thumb's or its wrist's
        chains = [chain for chain in chains if chain.label or len(chain.keypoints) > 1]
    return [JointChain((keypoint,)) for keypoint in keypoints if keypoint.kind == KNEE] + chains


def _measure_misfit(chain: JointChain, keypoint: Keypoint) -> float:
    """How badly a keypoint would continue a chain, in about standard deviations."""
    last = chain.keypoints[-1]
    step, usual = (
        keypoint.frame.shift - last.frame.shift,
        (REACH[keypoint.kind] - REACH[last.kind]) * abs(chain.axis),
    )
    if abs(step) < usual / 4:
        return np.inf
    turns = np.angle(step / np.array([last.frame.factor, keypoint.frame.factor]))
    disagreement = 1 - np.exp(keypoint.digits) @ np.exp(last.digits)
    sizes = np.log([abs(step) / usual, abs(JointChain((keypoint,)).axis / chain.axis)])
    skipped = last.kind - keypoint.kind - 1
    return float(np.linalg.norm([*sizes / 0.25, *turns / 0.25, disagreement, 2 * skipped]))


def _name_fingers(chains: list[JointChain]) -> list[JointChain]:
    """Group the chains by hand and name them. A chain with no neighbour stays unnamed."""
    axes, knuckles = np.array([(chain.axis, chain.knuckle) for chain in chains]).T
    near = np.abs(knuckles - knuckles[:, None]) < NEIGHBOUR_REACH * np.abs(axes)
    ratios = np.log(axes / axes[:, None])
    alike = (np.abs(ratios.real) < 0.5) & (np.abs(ratios.imag) < 1)
    count, hands = connected_components(near & alike, directed=False)
    named = []
    for hand in range(count):
        own = [chain for chain, each in zip(chains, hands, strict=True) if each == hand]
        own = sorted(own, key=lambda chain: -sum(keypoint.chance for keypoint in chain.keypoints))[
            : len(FINGERS)
        ]
        linked = sum(len(chain.keypoints) > 1 for chain in own)
        is_hand = linked > 1 or (linked and len(own) > 2)  # one stray keypoint beside a finger makes no hand
        named += _name_hand(own, hand) if is_hand else own
    return named


def _name_hand(chains: list[JointChain], hand: int) -> list[JointChain]:
    """The side, and the names in order across the hand, that agree best with the detector's votes."""
    axis = np.mean([chain.axis for chain in chains])
    rightwards = sorted(chains, key=lambda chain: -(chain.knuckle / axis).imag)
    choices: list[tuple[float, Side, list[tuple[JointChain, int]]]] = []
    sides: dict[Side, list[JointChain]] = {"right": rightwards, "left": rightwards[::-1]}
    for side, ordered in sides.items():
        for digits in combinations(range(1, len(DIGITS)), len(chains)):
            pairs = list(zip(ordered, digits, strict=True))
            choices.append((sum(chain.digits[digit] for chain, digit in pairs), side, pairs))
    (best, side, pairs), (second, *_) = sorted(choices, key=lambda choice: -choice[0])[:2]
    is_sure = bool(best - second > SURE_NAMES)
    return [replace(chain, label=FingerLabel(hand, side, DIGITS[digit], is_sure)) for chain, digit in pairs]
