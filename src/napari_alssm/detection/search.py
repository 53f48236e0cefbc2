"""The detector's search of a film, from coarse views to fine ones, which ends once the sites show well."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from napari_alssm.detection.chains import SURE_CHANCE
from napari_alssm.detection.detector import LEAST_CHANCE, Detector, Keypoint, drop_repeats
from napari_alssm.evidence.view import View
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import to_complex
from napari_alssm.io.radiograph import Radiograph

FAINT_CHANCE = 0.08
"""A fainter keypoint will do in a box, and at the last on a film that should have its one instance."""
WELL_SEEN = 0.9
"""A site of this share of its usual width would show no better in a finer view, nor would its neighbours."""
CLOSE_UP = 0.25
"""A joint that is wider than this share of the image leaves no room for its neighbours."""
CLEAR_LEAD = 0.5
"""The chance by which one polarity's best keypoint must beat the other's, for that to be given up."""


class Search:
    """A search of a film that is turned one way. No pass of the network is made twice."""

    def __init__(
        self, detector: Detector, image: Radiograph, least_chance: float = LEAST_CHANCE, turn: complex = 1
    ) -> None:
        self.detector, self.image, self.least_chance, self.turn = detector, image, least_chance, turn
        self._render = cache(View.render)
        self._passes: dict[tuple[View, bool], list[Keypoint]] = {}
        self._views = {
            side: view for side in sorted(detector.sides) for view in detector.list_views(image, turn, [side])
        }

    def glance(self) -> list[Keypoint]:
        """What shows without the finest view, which takes most of the time."""
        return self._look([*self._views.values()][:-1])

    def find_keypoints(self) -> list[Keypoint]:
        """The sites, surest first, in the polarity that shows them best, from as few views as will do."""
        if self.detector.single and (usual := self._views.get(self.detector.sides[0])):
            return self._look([usual], thorough=True)
        return self._look(self._views.values())

    def widen(self, thorough: bool = False) -> Iterator[list[Keypoint]]:
        """The keypoints; then, for a caller who is not content, those of every view and every other turn.

        A `thorough` search takes no short cut by the sites' size.
        """
        first = None
        if self.detector.single or not thorough:
            yield (first := self.find_keypoints())
        if (every := self._look_everywhere()) != first:
            yield every
        for turn in () if self.detector.knows_turns else (-1, 1j, -1j):
            yield Search(self.detector, self.image, self.least_chance, turn)._look_everywhere()
        if self.detector.single and self.least_chance > FAINT_CHANCE:
            yield Search(self.detector, self.image, FAINT_CHANCE).find_keypoints()

    def find_close_up(self) -> Keypoint | None:
        """The likeliest site that fills the middle of the image, however faint."""
        widest = max(site.width for site in self.detector.sites)
        views = [view for side, view in self._views.items() if side * CLOSE_UP < widest]
        extent = np.array(self.image.pixels.shape) * pixel_aspect(self.image.spacing)
        middle, least = to_complex(extent / 2), CLOSE_UP * np.sqrt(extent.prod())
        keypoints = Search(self.detector, self.image, FAINT_CHANCE)._look(views, thorough=True)
        return next((each for each in keypoints if abs(each.frame.shift - middle) < least < each.width), None)

    def _look_everywhere(self) -> list[Keypoint]:
        return self._look(self._views.values(), thorough=True)

    def _look(self, views: Iterable[View], thorough: bool = False) -> list[Keypoint]:
        found: dict[bool, list[Keypoint]] = {False: [], True: []}
        for view in views:
            found = {
                inverted: [*self._pass_over(view, inverted), *earlier] for inverted, earlier in found.items()
            }
            if thorough:
                continue
            best = {key: max((each.chance for each in found[key]), default=0) for key in found}
            found = {key: found[key] for key in found if best[key] > max(best.values()) - CLEAR_LEAD}
            if any(self._shows_well(view, keypoints) for keypoints in found.values()):
                break
        distinct = (drop_repeats(each, self.least_chance) for each in found.values())
        return max(distinct, key=lambda each: sum(keypoint.chance**2 for keypoint in each))

    def _shows_well(self, view: View, keypoints: list[Keypoint]) -> bool:
        sure, sites = drop_repeats(keypoints, SURE_CHANCE), self.detector.sites
        return min((each.width / sites[each.site].width for each in sure), default=0) > WELL_SEEN * view.scale

    def _pass_over(self, view: View, inverted: bool) -> list[Keypoint]:
        if (view, inverted) not in self._passes:
            self._passes[view, inverted] = self.detector.mark_sites(
                view, *self._render(view), inverted, self.least_chance
            )
        return self._passes[view, inverted]
