"""Finding every instance with no click: its position, rotation, scale, side and polarity."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import shapely

from napari_alssm.detection.candidates import GOOD, Region, search_framed, search_widely
from napari_alssm.detection.chains import SURE_CHANCE, link_keypoints, list_conditions
from napari_alssm.detection.detection import Detection, choose_nearest, keep_distinct
from napari_alssm.detection.detector import LEAST_CHANCE, Detector, Keypoint
from napari_alssm.detection.grouping import Proposal, group_chains
from napari_alssm.detection.matcher import Matcher
from napari_alssm.detection.proposals import SiteFrames, frame_sites, match_proposal, view_proposal
from napari_alssm.detection.search import FAINT_CHANCE, Search
from napari_alssm.evidence.view import View
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.threads import map_in_threads

Box = tuple[float, float, float, float]
"""(first row, first column, last row, last column) in image pixels."""
Start = tuple[Proposal, View]

THUMBNAIL = 0.35
"""An instance this much smaller than another is in a screenshot's thumbnail, and not on the film."""
LAST_RESORT = 0.3
"""On a film of one instance, a match with this share of the usual score is kept as doubtful, at the last."""
FRAMED_SIZES = 0.35
"""The most by which a site's log size differs from that in training, in a crop that is framed as it was."""
MOST_TRIED = 3
"""The proposals that are matched where there can be only one instance."""


@dataclass(frozen=True, eq=False)
class Locator:
    """A model's `detector`, with its matcher under the empty name and each variant's under its own."""

    matchers: Mapping[str, Matcher]
    detector: Detector | None

    @cached_property
    def _frames(self) -> dict[str, list[SiteFrames]]:
        sites = self.detector.sites if self.detector else ()
        return {
            name: frame_sites(each.template, each.bone_names, sites) for name, each in self.matchers.items()
        }

    def locate(self, image: Radiograph, box: Box | None = None) -> list[Detection]:
        """A detection of each instance, in an upright view of the right side. In a box, the middle one.

        A crop that is framed as in training needs no detector. The network searches by itself only where no
        detector knows how the bones lie.
        """
        matcher, region = self.matchers[""], Region.of(image, box)
        chance = FAINT_CHANCE if region.is_box else LEAST_CHANCE
        search = Search(self.detector, image, chance) if self.detector else None
        propose = cache(lambda: self._propose(search, region) if search else [])
        tries_framed = matcher.template.fills_frame and (self._may_be_framed(search, region) or not propose())
        framed = search_framed(matcher, region) if tries_framed else []
        good = [each for each in framed if each.score >= GOOD * matcher.usual_score]
        if region.is_filled(matcher.template, good):
            found = [self._inspect(each) for each in keep_distinct([*good, *framed])]
        else:
            proposed = propose()
            is_blind = len(self._frames[""]) != 1
            if not good and not proposed and self._frames[""]:  # the detector would have seen the anatomy
                framed = list(
                    filter(matcher.recognises, (replace(each, credibility="speculative") for each in framed))
                )
            replaced = [each for each in proposed if "implant" in each.conditions]
            found = keep_distinct([*replaced, *good, *proposed, *framed])
            found = search_widely(matcher, region, found) if is_blind and not proposed else found
        if found and box:
            return [choose_nearest(found, region.corners.mean(axis=0))]
        largest = max((each.view.scale for each in found), default=0)
        return _face_implants([each for each in found if each.view.scale > THUMBNAIL * largest])

    def _may_be_framed(self, search: Search | None, region: Region) -> bool:
        """False if the detector is sure of sites, and they are not of the size that they had in training."""
        if search is None or search.detector.single or region.is_box or len(self._frames[""]) != 1:
            return True
        (frames,), template = self._frames[""], self.matchers[""].template
        sure = [each for each in search.glance() if each.chance > SURE_CHANCE and each.site in frames]
        scales = np.array([each.width / abs(frames[each.site].factor) for each in sure])
        framed = template.guess_scales(region.extent, None)[0]
        return not sure or np.abs(np.log(scales / framed)).min() < FRAMED_SIZES

    def _propose(self, search: Search, region: Region) -> list[Detection]:
        """What the detector finds in a region, and the network bears out."""
        doubted: list[Detection] = []
        detector, image = search.detector, region.image
        for keypoints in search.widen(thorough=region.is_box):
            starts = self._list_starts(image, detector, keypoints)
            if region.is_box:
                starts = self._choose_in_box(starts, region)
            elif detector.single:
                best = max((proposal.chain.chance for proposal, _ in starts), default=0)
                starts = sorted(starts, key=lambda start: -start[0].chain.chance)[:MOST_TRIED]
                starts = [start for start in starts if start[0].chain.chance > 0.6 * best]
            matches = self._match(detector, starts)
            if found := self._keep_credible(matches, region.is_box):
                return (
                    [max(found, key=lambda each: each.score)]
                    if detector.single and not region.is_box
                    else found
                )
            doubted += [each for each in matches if each.score > LAST_RESORT * self.matchers[""].usual_score]
        if doubted and detector.single:
            return [_doubt(max(doubted, key=lambda each: each.score))]
        return self._match_close_up(search, region)

    def _list_starts(
        self, image: Radiograph, detector: Detector, keypoints: Sequence[Keypoint]
    ) -> list[Start]:
        proposals = map(self._adopt, group_chains(link_keypoints(keypoints, detector), detector.members))
        return [
            (proposal, view)
            for proposal in proposals
            for frames in self._frames.get(proposal.variant, ())
            if (view := view_proposal(image, proposal, frames, self.matchers[proposal.variant].template))
        ]

    def _match(self, detector: Detector, starts: Sequence[Start]) -> list[Detection]:
        return map_in_threads(
            lambda start: match_proposal(self.matchers[start[0].variant], detector.sites, *start), starts
        )

    def _match_close_up(self, search: Search, region: Region) -> list[Detection]:
        """The crop of one joint, tried as each. With no neighbours to go by, the detector may misname it."""
        detector = search.detector
        joints = [number for number, site in enumerate(detector.sites) if len(site.bones) == 2]
        if len(joints) < 2 or (keypoint := search.find_close_up()) is None:
            return []
        starts = [
            start
            for site in joints
            for start in self._list_starts(search.image, detector, [replace(keypoint, site=site)])
        ]
        starts = self._choose_in_box(starts, region) if region.is_box else starts
        matches = [replace(each, credibility="speculative") for each in self._match(detector, starts)]
        return sorted(self._keep_credible(matches, False), key=lambda each: -each.score)[:1]

    def _adopt(self, proposal: Proposal) -> Proposal:
        """A model of thumbs alone takes the variant's proposals as its own."""
        is_own = any(list(frames) == proposal.chain.layout.sites for frames in self._frames[""])
        return replace(proposal, variant="") if is_own else proposal

    def _choose_in_box(self, starts: list[Start], region: Region) -> list[Start]:
        """The proposals whose bones would lie in a box, and nearest to its middle."""
        shapes = [
            shapely.multipoints(view.to_image(self.matchers[proposal.variant].template.points).reshape(-1, 2))
            for proposal, view in starts
        ]
        inside = [number for number, shape in enumerate(shapes) if shape.convex_hull.intersects(region.shape)]
        inside.sort(key=lambda number: shapes[number].distance(region.shape.centroid))
        return [starts[number] for number in inside[:MOST_TRIED]]

    def _keep_credible(self, matches: Sequence[Detection], is_box: bool) -> list[Detection]:
        """Those that are recognised, or replaced; and as doubtful, the rest of a limb that is recognised."""
        passed = [each for each in matches if self.matchers[each.variant].recognises(each)]
        passed = [each for each in passed if is_box or len(each.unrecognised) < 2]  # half a chain is a stray
        passed += [
            each for each in matches if "implant" in each.conditions and each.credibility == "confirmed"
        ]
        counts = Counter(each.label.limb for each in passed if each.label)
        rest = [each for each in matches if each.label and each not in passed and each.support > 0]
        doubted = [each for each in rest if each.label and (is_box or counts[each.label.limb] > 1)]
        return [*passed, *map(_doubt, doubted)]

    def _inspect(self, detection: Detection) -> Detection:
        """A detection that needed no search, with the conditions that the detector sees at its sites."""
        if self.detector is None or len(self._frames[""]) != 1:
            return detection
        keypoints = self.detector.inspect(detection.view, detection.inverted, self._frames[""][0])
        return replace(detection, conditions=list_conditions(keypoints)) if keypoints else detection


def _doubt(detection: Detection) -> Detection:
    return replace(detection, doubtful=tuple(np.flatnonzero(detection.present).tolist()))


def _face_implants(detections: list[Detection]) -> list[Detection]:
    """Of two limbs, a replaced one has its medial side towards the other. Its bones cannot say so."""
    if len(detections) != 2:
        return detections
    faced = []
    for one, other in detections, detections[::-1]:
        is_away = one.view.from_image(other.view.to_image(other.view.centre))[1] < one.view.centre[1]
        faced.append(replace(one, view=one.view.flip()) if is_away and "implant" in one.conditions else one)
    return faced
