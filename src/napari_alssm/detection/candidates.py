"""Rough detections in any view, by the model's own network: the search that works for every anatomy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_alssm.detection.detection import Detection
from napari_alssm.detection.matcher import Matcher
from napari_alssm.evidence.passes import predict_once
from napari_alssm.evidence.view import View
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.priors.template import Template

MOST_CANDIDATES = 10
"""For each view and polarity."""


def find_candidates(matcher: Matcher, view: View, enough: float) -> list[Detection]:
    """A rough fit wherever the network sees every bone; inverted too, unless one scores `enough`."""
    (pixels, seen), found = view.render(), list[Detection]()
    for inverted, shown in (False, pixels), (True, -pixels):
        logits = predict_once(matcher.network, shown)
        for patches in _group_patches((logits[0, :-1] > 0) & seen, matcher.template):
            prior = replace(
                matcher.prior, pose=matcher.prior.pose.move(_guess_pose(patches, matcher.template))
            )
            found.append(matcher.lay_on(view, inverted, shown, logits, prior))
        if any(each.score >= enough for each in found):
            break
    return found


def _list_patches(mask: np.ndarray, area: float) -> list[np.ndarray]:
    """The pixels of each patch that could be a bone of that area, as complex numbers, the largest first."""
    found = ndimage.value_indices(ndimage.label(mask[::2, ::2])[0], ignore_value=0).values()
    patches = [2 * (rows + 1j * columns) for rows, columns in found if 4 * len(rows) >= area / 10]
    return sorted(patches, key=len, reverse=True)[:MOST_CANDIDATES]


def _group_patches(masks: np.ndarray, template: Template) -> Iterator[list[np.ndarray]]:
    """A patch of each bone, for each patch of the first: the next bone's is large and near.

    A shaft can run on much further than in training, so a patch ends where the template's bone would.
    """
    first, *others = (_list_patches(mask, area) for mask, area in zip(masks, template.areas, strict=True))
    lengths = [
        np.ptp(each[usual], axis=0).max() for each, usual in zip(template.points, template.usual, strict=True)
    ]
    for patch in first if all(others) else ():
        group = [patch]
        for number, choices in enumerate(others):
            radius, last = np.sqrt(template.areas[number]), _thin(group[-1])
            gaps = np.array([np.abs(last[:, None] - _thin(each)).min(axis=1) for each in choices])
            best = np.argmax(np.log(list(map(len, choices))) - 4 * gaps.min(axis=1) / radius)
            contact = last[gaps[best] < gaps[best].min() + radius / 10].mean()
            group.append(choices[best])
            for side in (number, number + 1):
                near = np.abs(group[side] - contact) < 1.3 * lengths[side]
                group[side] = group[side][near] if near.any() else group[side]
        yield group


def _thin(patch: np.ndarray) -> np.ndarray:
    return patch[:: 1 + len(patch) // 400]


def _guess_pose(patches: list[np.ndarray], template: Template) -> Similarity:
    """From the template to a patch of each bone: by their centres, or by one bone's long axis."""
    centres, usual = np.array([patch.mean() for patch in patches]), template.centres
    if len(patches) > 1:
        angle = np.angle((centres - centres.mean()) @ np.conj(usual - usual.mean()))
    else:
        axes = [
            np.mean((z - z.mean()) ** 2) / z.var() for z in (patches[0], to_complex(template.usual_points))
        ]
        angle = np.angle(axes[0] * np.conj(axes[1]) + 0.05) / 2
    factor = np.clip(np.sqrt(4 * sum(map(len, patches)) / template.areas.sum()), 0.6, 1.5) * np.exp(
        1j * angle
    )
    return Similarity(factor, centres.mean() - factor * usual.mean())
