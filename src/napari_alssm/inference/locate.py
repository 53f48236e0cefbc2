"""Finding the anatomy with no click: its position, rotation, scale, side and polarity."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import ndimage

from napari_alssm.evidence.edges import EdgeEvidence, find_crossings
from napari_alssm.evidence.grain import measure_grain
from napari_alssm.evidence.resemblance import measure_resemblance, read_profiles
from napari_alssm.evidence.view import View
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_complex
from napari_alssm.inference.layout import Layout, pad_shape
from napari_alssm.inference.posterior import Posterior
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.priors.skeleton import SkeletonPrior

Box = tuple[float, float, float, float]
"""(first row, first column, last row, last column) in image pixels."""

LARGEST_SEARCH = 640**2
"""The most pixels that one look at the whole image may have."""


class Network(Protocol):
    def predict(self, images: np.ndarray, rough: bool = False) -> np.ndarray:
        """For (N, H, W) images, a logit for each bone and then one for a right limb's medial half."""


def _find_exposed(image: Radiograph) -> Box:
    """The image without its padding and collimation borders."""
    if image.valid is None or not image.valid.any():
        return 0, 0, image.pixels.shape[0] - 1, image.pixels.shape[1] - 1
    rows, columns = (np.flatnonzero(image.valid.any(axis=axis)) for axis in (1, 0))
    return rows[0], columns[0], rows[-1], columns[-1]


def look_four_ways(network: Network, pixels: np.ndarray) -> np.ndarray:
    """(4, outputs, H, W) logits: of an image and of its mirror image, then of both a little enlarged."""

    def resize(array: np.ndarray, shape: tuple[int, ...], order: int) -> np.ndarray:
        return ndimage.zoom(array, np.divide(shape, array.shape), order=order, mode="nearest", grid_mode=True)

    def both_ways(image: np.ndarray) -> list[np.ndarray]:
        straight, mirrored = network.predict(np.array([image, image[:, ::-1]]))
        return [straight, mirrored[..., ::-1]]

    enlarged = both_ways(resize(pixels, pad_shape(1.1 * np.array(pixels.shape)), 3))
    return np.array(
        [*both_ways(pixels), *([resize(field, pixels.shape, 1) for field in each] for each in enlarged)]
    )


@dataclass(frozen=True, eq=False)
class Sighting:
    """The generated shapes laid on one view's logits.

    Attributes
    ----------
    pixels : (H, W) array
        The standardised view, bone bright.
    logits : (passes, outputs, H, W) array
        One pass of the network while searching, and those of `look_four_ways` in an upright view.
    support
        The share of the worst bone's outline at which the network has an edge close by.
    resemblance
        How much the pixels across the outlines look as in training, from −1 to 1.
    log_density
        The robust log-posterior of the fit, for comparing the two sides.
    far_fetched
        Whether it took the wide search to find, where the best of many tries can match by chance.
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
    far_fetched: bool = False

    @property
    def score(self) -> float:
        return self.support * max(self.resemblance, 0)

    @cached_property
    def bone_logits(self) -> np.ndarray:
        """(bones, H, W), averaged over the passes."""
        return self.logits[:, :-1].mean(axis=0)

    @cached_property
    def grain(self) -> float:
        return measure_grain(self.pixels)

    @property
    def points(self) -> np.ndarray:
        return self.prior.points(self.parameters)


@dataclass(frozen=True, eq=False)
class Locator:
    """Searches an image from the likeliest hypotheses outwards, and stops at a sighting good enough.

    `prior` holds the generated shapes in the layout's view; `usual_score` is that of held-out cases.
    """

    network: Network
    layout: Layout
    prior: SkeletonPrior
    usual_score: float

    def locate(self, image: Radiograph, box: Box | None = None) -> Sighting | None:
        """The best sighting, in an upright view of the right side; None if the network sees no bone."""
        best = None
        for attempt, (views, enough) in enumerate(self._plan_search(image, box)):
            glimpses = [glimpse for view in views for glimpse in self._glimpse(view)]
            for glimpse in sorted(glimpses, key=lambda each: -each.score)[: 1 + (len(views) > 3)]:
                sighting = replace(self._look_closely(glimpse), far_fetched=attempt > 0)
                best = sighting if best is None or sighting.score > 1.1 * best.score else best
            if best is not None and best.score >= enough * self.usual_score:
                break
        return best

    def _plan_search(self, image: Radiograph, box: Box | None) -> Iterator[tuple[list[View], float]]:
        """Rounds of views, each with the share of the usual score that ends the search."""
        corners = np.reshape(box or _find_exposed(image), (2, 2))
        corners = corners * pixel_aspect(image.spacing)
        centre, extent = complex(to_complex(corners.mean(axis=0))), np.abs(corners[1] - corners[0]) + 1

        def look(scales: list[float], degrees: tuple[int, ...]) -> list[View]:
            views = []
            for factor in np.outer(scales, np.exp(1j * np.radians(degrees))).ravel():
                turn = np.abs([[factor.real, factor.imag], [factor.imag, factor.real]]) / abs(factor) ** 2
                views.append(View(image, pad_shape(turn @ extent + 4), Similarity(factor, centre)))
            room = math.prod(self.layout.shape)
            return [
                view for view in views if room / 5 <= math.prod(view.shape) <= max(LARGEST_SEARCH, 4 * room)
            ]

        scales = self.layout.guess_scales(extent, image.spacing)
        yield look(scales, (0,)), 0.75
        yield look(scales, (45, -45, 90, -90, 135, -135, 180)), 0.6
        others = [scales[0] * 1.5**power for power in (-1, 1, -2, -3)]
        yield look(others, (0,)), 0.6
        yield look(others[:2], (60, -60, 120, -120, 180)), 0.0

    def _glimpse(self, view: View) -> Iterator[Sighting]:
        """A rough fit for each polarity in which the network sees every bone."""
        pixels, seen = view.render()
        for inverted, logits in enumerate(self.network.predict(np.array([pixels, -pixels]), rough=True)):
            guess = self._guess_pose((logits[:-1] > 0) & seen)
            if guess is not None:
                prior = replace(self.prior, pose=self.prior.pose.move(guess))
                yield self._lay_on(view, bool(inverted), -pixels if inverted else pixels, logits[None], prior)

    def _guess_pose(self, masks: np.ndarray) -> Similarity | None:
        """From the layout to the largest patch of each bone: by their centres, or one bone's long axis."""
        patches = []
        for mask, area in zip(masks, self.layout.areas, strict=True):
            labels = ndimage.label(mask)[0]
            sizes = np.bincount(labels.ravel())[1:]
            if sizes.max(initial=0) < area / 10:
                return None
            patches.append(to_complex(np.argwhere(labels == 1 + sizes.argmax())))
        centres, usual = np.array([patch.mean() for patch in patches]), self.layout.centres
        if len(patches) > 1:
            angle = np.angle((centres - centres.mean()) @ np.conj(usual - usual.mean()))
        else:
            axes = [
                np.mean((z - z.mean()) ** 2) / z.var()
                for z in (patches[0], to_complex(self.layout.usual_points))
            ]
            angle = np.angle(axes[0] * np.conj(axes[1]) + 0.05) / 2
        scale = np.clip(np.sqrt(sum(map(len, patches)) / self.layout.areas.sum()), 0.6, 1.5)
        factor = scale * np.exp(1j * angle)
        return Similarity(factor, centres.mean() - factor * usual.mean())

    def _look_closely(self, glimpse: Sighting) -> Sighting:
        """Look again through the upright view that a sighting implies, and choose the side."""
        sighting, usual = glimpse, self.layout.usual
        for _ in range(2):
            change = fit_similarity(self.layout.points[usual], sighting.points[usual])
            if sighting is not glimpse and abs(change.factor - 1) < 0.12:
                break
            view = sighting.view.move(change, self.layout.shape)
            pixels = view.render()[0] * (-1 if glimpse.inverted else 1)
            logits = look_four_ways(self.network, pixels)
            sides = [
                self._lay_on(view, glimpse.inverted, pixels, logits, self.prior),
                self._lay_on(view.flip(), glimpse.inverted, pixels[:, ::-1], logits[..., ::-1], self.prior),
            ]
            sighting = max(
                sides, key=lambda side: side.log_density + self._weigh_side(side.logits.mean(axis=0))
            )
        return sighting

    def _weigh_side(self, logits: np.ndarray) -> float:
        """The network's vote that the medial half of the bones lies on the view's right."""
        bone = logits[:-1].max(axis=0) > 0
        right = np.sign(np.arange(bone.shape[1]) - (bone.shape[1] - 1) / 2)
        return (
            5 * float(np.sum(logits[-1] * right * bone)) / max(bone.sum(), 1)
            if self.layout.knows_side
            else 0.0
        )

    def _lay_on(
        self, view: View, inverted: bool, pixels: np.ndarray, logits: np.ndarray, prior: SkeletonPrior
    ) -> Sighting:
        """Robust Gauss-Newton on pose and latent points, reaching less far each round."""
        parameters, bones = np.zeros(prior.size), logits[:, :-1].mean(axis=0)
        for reach in (32, 24, 16, 12, 8, 8):
            points = prior.points(parameters)
            normals = self.layout.normals(points)
            seen = self.layout.usual & view.sees(points) & inside_frame(points, view.shape)
            offset, _, found = find_crossings(bones, points, normals, reach)
            weights = (seen & found) / np.hypot(reach / 4, offset) / 1.5
            evidence = EdgeEvidence(
                points + offset[..., None] * normals, normals, weights, np.zeros_like(weights)
            )
            parameters = Posterior(prior, (evidence,)).improve(parameters)
        misfit = np.where(found, offset, reach) ** 2
        support = np.sum(seen * np.exp(-misfit / 18), axis=1) / np.maximum(
            seen.sum(axis=1), 0.7 * self.layout.usual.sum(axis=1)
        )
        resemblance = measure_resemblance(read_profiles(pixels, points, normals), self.layout.profiles, seen)
        cost = np.sum(seen * np.log1p(misfit)) * self.layout.usual.sum() / max(seen.sum(), 1) / 4
        log_density = float(-cost - parameters @ parameters / 2)
        return Sighting(
            view, inverted, pixels, logits, prior, parameters, support.min(), resemblance, log_density
        )
