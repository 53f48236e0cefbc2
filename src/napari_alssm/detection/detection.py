"""A detection: the generated shapes laid on what the network makes of one view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import shapely

from napari_alssm.detection.grouping import MemberLabel
from napari_alssm.evidence.noise_level import measure_noise_level
from napari_alssm.evidence.view import View
from napari_alssm.priors.skeleton import SkeletonPrior

Credibility = Literal["confirmed", "plain", "speculative"]


@dataclass(frozen=True, eq=False)
class Detection:
    """The generated shapes laid on one view's logits.

    Attributes
    ----------
    pixels : (H, W) array
        The standardised view, bone bright.
    logits : (passes, outputs, H, W) array
        One pass of the network while searching, and those of `predict_twice` in an upright view. The
        outputs are the bones, then a right limb's medial half.
    support
        The share of the worst bone's outline at which the network has an edge close by.
    resemblance
        How much the pixels across the outlines look as in training, from −1 to 1.
    log_density
        The robust log-posterior of the fit, for comparing the two sides.
    out_of_view, unrecognised
        The numbers of the bones that are left out, for either reason.
    doubtful
        The numbers of the bones that are outlined although the network hardly supports them.
    credibility
        `confirmed` if the detector is sure of it. `speculative` if it may be a match by chance: the best of
        many tries, or a poor one that the detector denies.
    label
        Which member of which limb it is, if it is part of one.
    variant
        The variant of the anatomy that it is, such as `thumb`; else empty.
    conditions
        Those of the detector's conditions that hold.
    """

    view: View
    inverted: bool
    pixels: np.ndarray
    logits: np.ndarray
    prior: SkeletonPrior
    parameters: np.ndarray
    support: float
    resemblance: float
    log_density: float
    out_of_view: tuple[int, ...] = ()
    unrecognised: tuple[int, ...] = ()
    credibility: Credibility = "plain"
    label: MemberLabel | None = None
    doubtful: tuple[int, ...] = ()
    variant: str = ""
    conditions: tuple[str, ...] = ()

    @property
    def score(self) -> float:
        return self.support * max(self.resemblance, 0)

    @property
    def present(self) -> np.ndarray:
        """For each bone, whether it is outlined."""
        left_out = {*self.out_of_view, *self.unrecognised}
        return np.array([bone not in left_out for bone in range(len(self.prior.shapes))])

    @cached_property
    def bone_logits(self) -> np.ndarray:
        """(bones, H, W), averaged over the passes."""
        return average_passes(self.logits)

    @cached_property
    def noise_level(self) -> float:
        return measure_noise_level(self.pixels)

    @cached_property
    def points(self) -> np.ndarray:
        return self.prior.points(self.parameters)

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The hull of the outlined bones, in image pixels."""
        return shapely.MultiPoint(
            self.view.to_image(self.points[self.present, ::8]).reshape(-1, 2)
        ).convex_hull

    def overlaps(self, other: "Detection") -> bool:
        """Whether both are of one instance."""
        if self.label and other.label and self.label.limb == other.label.limb:
            return self.label == other.label
        shared = self.footprint.intersection(other.footprint).area
        return shared > 0.55 * min(self.footprint.area, other.footprint.area)


def average_passes(logits: np.ndarray) -> np.ndarray:
    """The bones' (bones, H, W) part of (passes, outputs, H, W) logits. A lone pass is not copied."""
    return logits[0, :-1] if len(logits) == 1 else logits[:, :-1].mean(axis=0)


def keep_distinct(detections: Sequence[Detection]) -> list[Detection]:
    """One detection of each instance: the earliest, unless a later one is clearly better."""
    kept: list[Detection] = []
    for detection in detections:
        rival = next((each for each in kept if each.overlaps(detection)), None)
        if rival is None:
            kept.append(detection)
        elif "implant" not in rival.conditions:
            merits = [each.score * np.sqrt(each.present.sum()) for each in (rival, detection)]
            better = detection if merits[1] > 1.1 * merits[0] else rival
            kept[kept.index(rival)] = replace(
                better,
                label=rival.label or detection.label,
                conditions=rival.conditions or detection.conditions,
            )
    return kept


def choose_nearest(detections: Sequence[Detection], point: np.ndarray) -> Detection:
    """The detection that has a bone nearest to an image point, or around it."""

    def measure_distance(each: Detection) -> float:
        bones = shapely.polygons(each.view.to_image(each.points[each.present, ::4]))
        return shapely.distance(bones, shapely.Point(point)).min(initial=np.inf)

    return min(detections, key=measure_distance)
