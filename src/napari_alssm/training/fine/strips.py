"""Training strips for the fine network: cut along the labels, then bent and exposed again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates
from torch import Tensor

from napari_alssm.anatomy.definition import Anatomy, rim_name
from napari_alssm.evidence.edges import EdgeNoise
from napari_alssm.evidence.strips import OFFSETS, ZOOM, Surfaces
from napari_alssm.evidence.view import View
from napari_alssm.fitting.fit import smooth_profiles
from napari_alssm.geometry.distance import cast_rays, find_nearest
from napari_alssm.geometry.outline import Outline
from napari_alssm.priors.template import Template
from napari_alssm.training.examples import LABEL_MARGIN, Example
from napari_alssm.training.training_set import TrainingSet

ZONE_REACH = (26.0, 38.0)
"""In view pixels from the other bone: the end of a joint surface, and where the fine stage has faded."""
WIDE_OFFSETS = np.arange(OFFSETS[0] - 10, OFFSETS[-1] + 10, 1 / ZOOM)
"""A training strip has room to be bent."""
BATCH, COLUMNS = 12, 48


@dataclass(frozen=True, eq=False)
class LabelledStrip:
    """(columns, `WIDE_OFFSETS`) grey levels, bone bright, with (2, columns) offsets of margin and rim.

    An offset is NaN where there is no label, and `sd` is the label's own, if it gives one.
    """

    grey: np.ndarray
    offsets: np.ndarray
    sd: np.ndarray


def find_surfaces(template: Template) -> Surfaces:
    """The template's joint surfaces."""
    return Surfaces(template, np.interp(template.joint_distances, ZONE_REACH, [1, 0]) * template.usual)


def find_label_offsets(
    example: Example, anatomy: Anatomy, view: View, origins: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (2, bones, points) offsets along the normals of the margins and the rims, or NaN; and their sd."""
    offsets, sd = np.full((2, *origins.shape[:2]), np.nan), np.zeros((2, *origins.shape[:2]))
    for bone, name in enumerate(anatomy.bone_names):
        for kind, curve in enumerate((example.outlines.get(name), example.rims.get(rim_name(name)))):
            if curve is not None:
                path = np.vstack([curve.points, curve.points[: int(curve.closed)]])
                distances = cast_rays(origins[bone], normals[bone], view.from_image(path))
                known = (distances > OFFSETS[0]) & (distances < (-OFFSETS[0], OFFSETS[-1])[kind])
                met = origins[bone] + np.where(known, distances, 0)[:, None] * normals[bone]
                offsets[kind, bone] = np.where(known & view.sees(met, LABEL_MARGIN), distances, np.nan)
                sd[kind, bone] = _read_sd(curve, view.to_image(met)) / view.scale
    return offsets, sd


def _read_sd(curve: Outline, points: np.ndarray) -> np.ndarray:
    if curve.sd is None:
        return np.zeros(len(points))
    return np.interp(
        find_nearest(points, curve.points, curve.closed).position, range(len(curve.sd)), curve.sd
    )


def cut_labelled_strip(training_set: TrainingSet, index: int, surfaces: Surfaces) -> LabelledStrip:
    """One example's strip."""
    example, geometry = training_set.examples[index], training_set.geometry
    view, points = geometry.view_of(index, example.case.read()), geometry.outlines_of(index)[0]
    normals = smooth_profiles(points, training_set.template, EdgeNoise.profile_smoothing)[1]
    origins = surfaces.smooth(points, normals)
    grey = surfaces.cut(view, origins, normals, WIDE_OFFSETS)
    grey = (grey - grey.mean()) / (grey.std() + 1e-12) * (-1 if training_set.inverted[index] else 1)
    offsets, sd = find_label_offsets(example, training_set.anatomy, view, origins, normals)
    return LabelledStrip(grey, offsets[:, *surfaces.columns], sd[:, *surfaces.columns])


class StripSource:
    """Draws batches of the network's input, and the (strips, 2, columns) offsets and sd of the labels."""

    def __init__(self, strips: Sequence[LabelledStrip], surfaces: Surfaces, rng: np.random.Generator) -> None:
        self._strips, self._surfaces, self._rng = strips, surfaces, rng

    def draw(self) -> list[Tensor]:
        parts = zip(*(self._cut() for _ in range(BATCH)), strict=True)
        return [torch.from_numpy(np.array(each, np.float32)) for each in parts]

    def _cut(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some columns, as they would be along a first fit that misses the label."""
        rng = self._rng
        strip = self._strips[int(rng.integers(len(self._strips)))]
        count = min(COLUMNS, len(strip.grey))
        start = np.clip(rng.integers(-count // 3, len(strip.grey) - count // 2), 0, len(strip.grey) - count)
        kept = np.arange(start, start + count)[:: rng.choice([-1, 1])]
        miss = gaussian_filter1d(rng.standard_normal(4 * count), rng.uniform(3, 12), mode="wrap")
        miss = np.clip(miss[:count] / miss.std() * np.exp(rng.normal(0, 0.7)), -8, 8)
        stretch = np.exp(0.08 * rng.normal())
        where = ZOOM * (miss[:, None] + stretch * OFFSETS - WIDE_OFFSETS[0])
        grey = map_coordinates(strip.grey, np.broadcast_arrays(kept[:, None], where), order=1, mode="nearest")
        channels = self._surfaces.stack_channels(self._expose(grey), kept)
        return channels, (strip.offsets[:, kept] - miss) / stretch, strip.sd[:, kept]

    def _expose(self, grey: np.ndarray) -> np.ndarray:
        """Another tone curve, pixel size, edge enhancement and noise."""
        rng, bend = self._rng, self._rng.uniform(-0.3, 0.3) + 1e-4
        grey = np.expm1(bend * np.clip(grey, -4, 4)) / bend
        grey += rng.uniform(-0.3, 0.8) * (rng.random() < 0.4) * (grey - gaussian_filter(grey, (1, 7)))
        blur = rng.uniform(0.5, 2.2) * (rng.random() < 0.5)
        noise = gaussian_filter1d(rng.standard_normal(grey.shape), rng.uniform(0.3, 1.3))
        return gaussian_filter(grey, (blur / 7, blur)) + 0.15 * rng.random() ** 2 * noise
