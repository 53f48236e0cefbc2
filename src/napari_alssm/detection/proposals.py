"""From the detector's proposals to detections, by a model that has the bones of their joints."""

from dataclasses import replace

import numpy as np
import shapely

from napari_alssm.detection.detection import Detection
from napari_alssm.detection.detector import KINDS, detect_keypoints
from napari_alssm.detection.hands import JointChain, link_joints
from napari_alssm.detection.matcher import Matcher
from napari_alssm.evidence.view import View
from napari_alssm.geometry.contact import frame_ends, frame_joint
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_points
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.threads import map_in_threads

SURE_CHANCE = 0.7
HOPELESS = 0.08
"""A rough match with less than this share of the usual score has found nothing to go by."""

JointFrames = dict[int, Similarity]
"""The frame in the template of each kind of joint."""


def list_joint_frames(matcher: Matcher) -> list[JointFrames]:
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
    proposals, ways = [], list_joint_frames(matcher)
    for chain in link_joints(detect_keypoints(image)) if ways else ():
        centres = to_points(np.array([keypoint.frame.shift for keypoint in chain.keypoints])) / pixel_aspect(
            image.spacing
        )
        if region.intersects(shapely.MultiPoint(centres)):
            views = (_view_chain(image, chain, joints, matcher.template.shape) for joints in ways)
            proposals += [(chain, view) for view in views if view]
    return list(filter(None, map_in_threads(lambda proposal: _match_proposal(matcher, *proposal), proposals)))


def _view_chain(
    image: Radiograph, chain: JointChain, joints: JointFrames, shape: tuple[int, int]
) -> View | None:
    """The upright view that puts the template's joints on a chain's; None if they have none in common."""
    frames = np.array(
        [(joints[keypoint.kind], keypoint.frame) for keypoint in chain.keypoints if keypoint.kind in joints]
    )
    if not len(frames):
        return None
    # Each joint gives two points, a width apart: alone they set the scale, together the joints do.
    ours, theirs = to_points(frames[..., 1:] + frames[..., :1] * [-0.5, 0.5]).swapaxes(0, 1)
    whole = View(image, (1, 1), Similarity(), chain.label is not None and chain.label.side == "left")
    return whole.move(fit_similarity(ours, whole.from_image(theirs / pixel_aspect(image.spacing))), shape)


def _match_proposal(matcher: Matcher, chain: JointChain, view: View) -> Detection | None:
    inverted, in_part = chain.keypoints[0].inverted, len(matcher.bone_names) > 1
    rough = matcher.match_roughly(view, inverted, in_part)
    is_sure = max(keypoint.chance for keypoint in chain.keypoints) > SURE_CHANCE
    if rough.score >= HOPELESS * matcher.usual_score:
        view = matcher.turn_upright(rough)
    elif not is_sure:
        return None
    mirrored = view.mirrored if chain.label and matcher.template.knows_side else None
    detection = matcher.match_upright(view, inverted, mirrored, in_part)
    detection = replace(detection, label=chain.label, credibility="confirmed" if is_sure else "plain")
    return detection if matcher.recognises(detection) else None
