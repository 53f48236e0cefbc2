"""A model's detector: a network that finds its bones or joints anywhere on a film, at low resolution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit, log_softmax

from napari_alssm.evidence.passes import Network
from napari_alssm.evidence.runtime import UNetRunner, slice_head
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.io.radiograph import Radiograph

CONDITIONS = ("implant", "metal", "oblique")
"""What the detector can say of a site besides where it is. Each is the code of a flag."""
LEAST_CHANCE = 0.25
SMALLEST_SIDE = 96
"""A coarser view is padded to this, as the patches in training were."""


@dataclass(frozen=True)
class Site:
    """What the detector marks: the joint of two `bones`, or the middle of one.

    `width` is in the detector's pixels, midway among the sizes that it knows.
    """

    bones: tuple[str, ...]
    width: float


def knows_joint(site: Sequence[str], bones: Sequence[str]) -> bool:
    """Whether the site of some bones is a joint by which a model of `bones` can be placed."""
    return len(site) == 2 and (set(site) <= set(bones) or list(bones) == [site[1]])


class Outputs(NamedTuple):
    """The network's channels: logits, a site's direction (`axis`), and log(width / usual width)."""

    heat: slice
    member: slice
    axis: slice
    size: int
    mirrored: int
    conditions: slice


def list_outputs(sites: int, members: int) -> Outputs:
    """Where each output lies, in a detector of so many sites and members."""
    end = sites + members
    last = slice(end + 4, end + 4 + len(CONDITIONS))
    return Outputs(slice(sites), slice(sites, end), slice(end, end + 2), end + 2, end + 3, last)


@dataclass(frozen=True, eq=False)
class Keypoint:
    """A site on a film. Its `frame` is as `frame_joint` or `frame_bone` gives it, in isotropic pixels.

    `members` are log-probabilities. `mirrored` (a left limb) and the `conditions` are logits.
    """

    site: int
    frame: Similarity
    chance: float
    members: np.ndarray
    mirrored: float
    conditions: np.ndarray
    inverted: bool

    @property
    def width(self) -> float:
        return abs(self.frame.factor)


@dataclass(frozen=True, eq=False)
class Detector:
    """The network, what it marks, and how it searches.

    Attributes
    ----------
    members
        The anatomy's members, if it learned to tell them apart.
    layouts : (members or 1, sites, 2, 2) array
        The factor and the shift of each site's frame in a usual right limb; NaN where a member lacks it.
    sides
        The mean sides, in the detector's pixels, at which a film is searched.
    knows_turns
        Whether it finds a limb at any angle. If not, the film is turned for it when it finds nothing.
    single
        Whether a film has one instance at most, as a chest has one pair of clavicles. Such a film is
        searched at the first of the `sides` before the others.
    """

    weights: dict[str, np.ndarray]
    sites: tuple[Site, ...]
    members: tuple[str, ...]
    layouts: np.ndarray
    sides: tuple[float, ...]
    knows_turns: bool
    single: bool

    @cached_property
    def network(self) -> Network:
        return UNetRunner(self.weights)

    @property
    def outputs(self) -> Outputs:
        return list_outputs(len(self.sites), len(self.members))

    @property
    def whole_members(self) -> list[str]:
        """The members that have every site."""
        is_whole = np.isfinite(self.layouts).all(axis=(1, 2, 3))
        return [member for member, whole in zip(self.members, is_whole, strict=False) if whole]

    def knows_joints_of(self, bones: Sequence[str]) -> bool:
        """Whether it marks a joint of two of these bones, or one at the head of a lone bone."""
        return any(knows_joint(site.bones, bones) for site in self.sites)

    def select(self, sites: Sequence[int], members: bool) -> "Detector":
        """The detector of only some sites, with its members or without."""
        outputs = self.outputs
        rows = np.r_[sites, outputs.member.start if members else outputs.axis.start : outputs.conditions.stop]
        return replace(
            self,
            weights=slice_head(self.weights, rows),
            sites=tuple(self.sites[site] for site in sites),
            members=self.members * members,
            layouts=self.layouts[: None if members else 1, sites],
        )

    def inspect(self, view: View, inverted: bool, frames: Mapping[int, Similarity]) -> list[Keypoint]:
        """The keypoints in an upright view, in which the sites lie at about these `frames`."""
        zoom = np.mean([abs(frame.factor) / self.sites[site].width for site, frame in frames.items()])
        shape = pad_shape(np.maximum(np.array(view.shape) / zoom, SMALLEST_SIDE))
        coarse = View(view.image, shape, Similarity(view.pose.factor * float(zoom), view.pose.shift))
        return drop_repeats(self.mark_sites(coarse, *coarse.render(), inverted, LEAST_CHANCE), LEAST_CHANCE)

    def mark_sites(
        self, view: View, pixels: np.ndarray, seen: np.ndarray, inverted: bool, least_chance: float
    ) -> list[Keypoint]:
        """The keypoints of one pass over a rendered view."""
        maps = self.network.predict(pixels[None] * (-1 if inverted else 1))[0]
        return list(self._read_peaks(maps, seen, view, inverted, least_chance))

    def list_views(self, image: Radiograph, turn: complex, sides: Sequence[float]) -> Iterator[View]:
        """The views of a whole film, but for those that are too coarse to hold a site of the usual width."""
        narrowest = min(site.width for site in self.sites)
        extent = np.array(image.pixels.shape) * pixel_aspect(image.spacing)
        centre = complex(to_complex((np.array(image.pixels.shape) - 1) / 2 * pixel_aspect(image.spacing)))
        for scale in np.sqrt(extent.prod()) / np.array(sides):
            if scale >= 0.5 and narrowest <= np.max(extent / scale) <= 4 * max(self.sides):
                shape = pad_shape(np.maximum(extent[:: -1 if turn.imag else 1] / scale, SMALLEST_SIDE))
                yield View(image, shape, Similarity(scale * turn, centre))

    def _read_peaks(
        self, maps: np.ndarray, seen: np.ndarray, view: View, inverted: int, least_chance: float
    ) -> Iterator[Keypoint]:
        outputs, aspect = self.outputs, pixel_aspect(view.image.spacing)
        for site, chances in enumerate(expit(maps[outputs.heat]) * seen):
            labels, count = ndimage.label(chances > least_chance)
            for where in ndimage.value_indices(labels, ignore_value=0).values() if count else ():
                weights = chances[where] ** 2 / np.sum(chances[where] ** 2)
                mean = maps[:, *where] @ weights
                centre = view.to_image(np.array(where) @ weights) * aspect
                axis = np.exp(mean[outputs.size] + 1j * np.angle(complex(*mean[outputs.axis])))
                yield Keypoint(
                    site,
                    Similarity(
                        complex(self.sites[site].width * view.pose.factor * axis), complex(to_complex(centre))
                    ),
                    float(chances[where].max() * np.exp(-((mean[outputs.size] / 0.8) ** 4))),
                    log_softmax(mean[outputs.member]) if self.members else np.zeros(1),
                    float(mean[outputs.mirrored]),
                    mean[outputs.conditions],
                    bool(inverted),
                )


def drop_repeats(keypoints: list[Keypoint], least_chance: float) -> list[Keypoint]:
    """One keypoint of each site for each position. A joint seen alone may be taken for two sites."""
    kept: list[Keypoint] = []
    for keypoint in sorted(keypoints, key=lambda each: -each.chance):
        reaches = ((each, 0.6 if each.site == keypoint.site else 0.3) for each in kept)
        near = (
            abs(each.frame.shift - keypoint.frame.shift) < reach * each.width
            for each, reach in reaches
            if each.site == keypoint.site or each.chance > keypoint.chance + 0.3
        )
        if keypoint.chance > least_chance and not any(near):
            kept.append(keypoint)
    return kept
