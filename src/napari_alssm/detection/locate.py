"""Finding every instance with no click: its position, rotation, scale, side and polarity."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from napari_alssm.detection.candidates import find_candidates
from napari_alssm.detection.detection import Detection, choose_nearest, keep_distinct
from napari_alssm.detection.matcher import Matcher
from napari_alssm.detection.proposals import list_joint_frames, match_proposals
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.priors.template import Template

Box = tuple[float, float, float, float]
"""(first row, first column, last row, last column) in image pixels."""

LARGEST_SEARCH, LARGEST_UPRIGHT_SEARCH = 640**2, 1100**2
"""The most pixels that one view of the whole image may have."""
FINEST_SEARCH = 0.6
"""In image pixels. An instance that would need a finer view is too coarse to measure."""
GOOD, FAIR, FAINT = 0.75, 0.6, 0.4
"""Shares of the usual score: to end the search at once, to end it later, and to be worth an upright match."""


def _find_exposed(image: Radiograph) -> Box:
    """The image without its padding and collimation borders."""
    if image.valid is None or not image.valid.any():
        return 0, 0, image.pixels.shape[0] - 1, image.pixels.shape[1] - 1
    rows, columns = (np.flatnonzero(image.valid.any(axis=axis)) for axis in (1, 0))
    return rows[0], columns[0], rows[-1], columns[-1]


def locate(matcher: Matcher, image: Radiograph, box: Box | None = None) -> list[Detection]:
    """A detection of each instance, in an upright view of the right side. In a box, the middle one.

    The search goes from the likeliest hypotheses outwards: the training's framing, the detector, the rest.
    """

    def keep_above(share: float, detections: Sequence[Detection]) -> list[Detection]:
        return [each for each in detections if each.score >= share * matcher.usual_score]

    corners = np.reshape(box or _find_exposed(image), (2, 2))
    region = shapely.box(*corners.min(axis=0), *corners.max(axis=0))
    views = _plan_views(matcher.template, image, corners)
    found = _match_candidates(matcher, next(views), [], speculative=False)
    good = keep_above(GOOD, found)
    proposed = (
        []
        if _fill_region(matcher.template, good, region, bool(box))
        else match_proposals(matcher, image, region)
    )
    if not good and not proposed and list_joint_frames(matcher):  # the detector would have seen the anatomy
        found = list(filter(matcher.recognises, (replace(each, credibility="speculative") for each in found)))
    found = keep_distinct([*good, *proposed, *found])
    if not proposed and not keep_above(FAIR, found):
        for more in views:
            found = _match_candidates(matcher, more, found, speculative=True)
            if keep_above(FAIR, found):
                break
        if found and not box:
            found = _match_candidates(matcher, _view_alike(found[0], corners), found, speculative=True)
    return [choose_nearest(found, corners.mean(axis=0))] if found and box else found


def _fill_region(
    template: Template, detections: Sequence[Detection], region: shapely.Geometry, boxed: bool
) -> bool:
    """Whether detections leave no room for more: they cover the region, or it is a crop as in training."""
    framed = template.frame_scale * math.sqrt(region.area)
    is_crop = boxed or any(abs(math.log(each.view.scale / framed)) < 0.25 for each in detections)
    covers = [_measure_cover(each, region) for each in detections]
    return sum(covers) > 0.6 or (is_crop and max(covers, default=0) > 0.25)


def _plan_views(template: Template, image: Radiograph, corners: np.ndarray) -> Iterator[list[View]]:
    """Rounds of views of the region between two corners."""

    def list_views(scales: Sequence[float], degrees: tuple[int, ...], sizes: range) -> list[View]:
        factors = np.outer(scales, np.exp(1j * np.radians(degrees))).ravel()
        views = (_view_region(image, corners, factor) for factor in factors)
        return [view for view in views if math.prod(view.shape) in sizes]

    room = math.prod(template.shape)
    usual = range(room // 5, max(LARGEST_SEARCH, 4 * room))
    extent = np.ptp(corners * pixel_aspect(image.spacing), axis=0) + 1
    scales = template.guess_scales(extent, image.spacing)
    yield list_views(scales, (0,), usual)
    yield list_views(scales, (45, -45, 90, -90, 135, -135, 180), usual)
    others = [scales[0] * 1.5**power for power in (-1, 1, -2, -3, -4, -5)]
    others = [scale for scale in others if scale > min(FINEST_SEARCH, scales[0] / 2)]
    yield list_views(others, (0,), usual)
    yield list_views(others, (0,), range(usual.stop, LARGEST_UPRIGHT_SEARCH))
    yield list_views(others[:2], (60, -60, 120, -120, 180), usual)


def _view_alike(detection: Detection, corners: np.ndarray) -> list[View]:
    """The whole region at a detection's scale and rotation, where its neighbours will show."""
    view = _view_region(detection.view.image, corners, detection.view.pose.factor)
    return [view] * (math.prod(view.shape) <= 3 * LARGEST_UPRIGHT_SEARCH)


def _match_candidates(
    matcher: Matcher, views: list[View], found: list[Detection], speculative: bool
) -> list[Detection]:
    """`found` with what the best candidates in these views show: one or two, and any other likely ones."""
    candidates = [
        each for view in views for each in find_candidates(matcher, view, FAIR * matcher.usual_score)
    ]
    for rank, rough in enumerate(sorted(candidates, key=lambda each: -each.score)):
        is_new = rough.score >= FAINT * matcher.usual_score and not any(map(rough.overlaps, found))
        if is_new or rank <= (len(views) > 3):
            detection = matcher.match_upright(matcher.turn_upright(rough), rough.inverted)
            detection = replace(detection, credibility="speculative" if speculative or rank else "plain")
            found = keep_distinct([*found, *filter(matcher.recognises, [detection])])
    return found


def _view_region(image: Radiograph, corners: np.ndarray, factor: complex) -> View:
    """The smallest view of a region whose pixels `factor` scales and turns into the image's."""
    corners = corners * pixel_aspect(image.spacing)
    turn = np.abs([[factor.real, factor.imag], [factor.imag, factor.real]]) / abs(factor) ** 2
    shape = pad_shape(turn @ (np.ptp(corners, axis=0) + 1) + 4)
    return View(image, shape, Similarity(factor, complex(to_complex(corners.mean(axis=0)))))


def _measure_cover(detection: Detection, region: shapely.Geometry) -> float:
    """The share of a region that lies in a detection's view."""
    corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * detection.view.shape
    return shapely.Polygon(detection.view.to_image(corners)).intersection(region).area / max(region.area, 1)
