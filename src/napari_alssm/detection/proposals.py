"""Following the detector: from its joints to detections by a model that has their bones."""

from dataclasses import replace

import numpy as np
import shapely

from napari_alssm.detection.detection import Detection
from napari_alssm.detection.detector import KINDS, detect_keypoints
from napari_alssm.detection.hands import Ray, link_joints
from napari_alssm.detection.matcher import Matcher
from napari_alssm.evidence.view import View
from napari_alssm.geometry.contact import frame_ends, frame_joint
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_points
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.threads import map_in_threads

SURE_CHANCE = 0.7
HOPELESS = 0.08
"""A glance with less than this share of the usual score has found nothing to go by."""

Anchors = dict[int, Similarity]
"""The frame in the template of each kind of joint."""


def list_anchors(matcher: Matcher) -> list[Anchors]:
    """The ways in which the template can lie on the detector's joints: none, one, or a lone bone's two."""
    curves = [
        points[usual] for points, usual in zip(matcher.template.points, matcher.template.usual, strict=True)
    ]
    bones = dict(zip(matcher.bone_names, curves, strict=True))
    if len(bones) == 1:
        heads = [number for number, kind in enumerate(KINDS) if kind.lower in bones]
        return [{number: end} for number in heads for end in frame_ends(curves[0])]
    joints = {
        number: frame_joint(bones[kind.upper], bones[kind.lower])
        for number, kind in enumerate(KINDS)
        if bones.keys() >= {kind.upper, kind.lower}
    }
    return [joints] if joints else []


def match_proposals(matcher: Matcher, image: Radiograph, region: shapely.Geometry) -> list[Detection]:
    """A detection of each knee or finger that has a joint in a region of the image."""
    proposals, ways = [], list_anchors(matcher)
    for ray in link_joints(detect_keypoints(image)) if ways else ():
        centres = to_points(np.array([keypoint.frame.shift for keypoint in ray.keypoints])) / pixel_aspect(
            image.spacing
        )
        if region.intersects(shapely.MultiPoint(centres)):
            views = (_view_ray(image, ray, anchors, matcher.template.shape) for anchors in ways)
            proposals += [(ray, view) for view in views if view]
    return list(filter(None, map_in_threads(lambda proposal: _match_proposal(matcher, *proposal), proposals)))


def _view_ray(image: Radiograph, ray: Ray, anchors: Anchors, shape: tuple[int, int]) -> View | None:
    """The upright view that puts the template's joints on a ray's; None if they have none in common."""
    frames = np.array(
        [(anchors[keypoint.kind], keypoint.frame) for keypoint in ray.keypoints if keypoint.kind in anchors]
    )
    if not len(frames):
        return None
    # Each joint gives two points, a width apart: alone they set the scale, together the joints do.
    ours, theirs = to_points(frames[..., 1:] + frames[..., :1] * [-0.5, 0.5]).swapaxes(0, 1)
    whole = View(image, (1, 1), Similarity(), ray.place is not None and ray.place.side == "left")
    return whole.move(fit_similarity(ours, whole.from_image(theirs / pixel_aspect(image.spacing))), shape)


def _match_proposal(matcher: Matcher, ray: Ray, view: View) -> Detection | None:
    inverted, in_part = ray.keypoints[0].inverted, len(matcher.bone_names) > 1
    rough = matcher.match_roughly(view, inverted, in_part)
    is_sure = max(keypoint.chance for keypoint in ray.keypoints) > SURE_CHANCE
    if rough.score >= HOPELESS * matcher.usual_score:
        view = matcher.turn_upright(rough)
    elif not is_sure:
        return None
    mirrored = view.mirrored if ray.place and matcher.template.knows_side else None
    detection = matcher.match_upright(view, inverted, mirrored, in_part)
    detection = replace(detection, place=ray.place, credibility="detected" if is_sure else "plain")
    return detection if matcher.recognises(detection) else None
