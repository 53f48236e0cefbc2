"""Measuring two visits together: one shape for each bone, and a pose and a departure for each visit."""

import numpy as np

from napari_alssm.anatomy.definition import RIM_DISTANCE, Anatomy, Joint
from napari_alssm.geometry.outline import Side
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.longitudinal.comparison import Comparison, Difference
from napari_alssm.longitudinal.joint import RegisteredJoint, register_joint
from napari_alssm.longitudinal.patches import cut_patch, trace_surfaces
from napari_alssm.longitudinal.poses import share_shape
from napari_alssm.longitudinal.registration import RIGID, SURFACE, Match, Stage
from napari_alssm.measure.joints import is_condylar, read_joints
from napari_alssm.measure.reading import Reading
from napari_alssm.result import Result
from napari_alssm.threads import single_threaded_blas

OF_ONE_BONE = ("condylar_width", RIM_DISTANCE)
REPOSITIONING = 0.005
"""The sd that a new pose adds to a gap, as a share of the joint's width.

Healthy knees of the Osteoarthritis Initiative change by 0.45 mm in a year, and fingers by about that share.
"""
RIGID_FACTOR, SURFACE_FACTOR = 2.0, 4.5
"""How much larger errors are than the registration's own sd, where bones are unchanged and where not."""
UNCHANGED, AGREEMENT = (0.93, 1.0), 6.0
"""The range of likeness over which bones count as unchanged, and the sds to which surfaces must agree."""
MIRROR_LIKENESS = 0.8
"""Under this likeness, one image is also tried as a mirror image."""


@single_threaded_blas
def compare_joint(
    images: tuple[Radiograph, Radiograph], results: tuple[Result, Result], name: str
) -> Comparison | None:
    """Compare the joint of this name in two results of one instance each; None if its bones do not face."""
    joint = next(each for each in results[0].anatomy.all_joints if each.name == name)
    first, second = (cut_patch(image, each, joint) for image, each in zip(images, results, strict=True))
    if first is None or second is None:
        return None
    # Always in the same order, so that swapping the visits changes the signs and no digit.
    is_swapped = first.curves[0].tobytes() > second.curves[0].tobytes()
    first, second = (second, first) if is_swapped else (first, second)
    sides = [each.instances[0].appears_as for each in results]
    found = register_joint(first, second)
    if found.likeness.share < MIRROR_LIKENESS or sides[0] != sides[1]:
        found = max(found, register_joint(first, second.flip()), key=lambda each: each.likeness.share)
    comparison = _measure(found, results[0].anatomy.restricted_to(joint.bones), joint, sides[is_swapped])
    return comparison.reverse() if is_swapped else comparison


def _measure(found: RegisteredJoint, anatomy: Anatomy, joint: Joint, appears_as: Side | None) -> Comparison:
    pair, (first, second) = found.pair, found.pair.patches
    shapes, gaps = zip(*map(share_shape, first.curves, second.curves, found.poses), strict=True)
    surfaces = trace_surfaces(shapes) if min(map(len, shapes)) > 8 else np.empty((2, 0, 2))
    pixel = np.sqrt(abs(first.frame.factor * second.frame.factor))

    def follow(stage: Stage) -> dict[str, tuple[float, float, float]]:
        """Each measure's change, its sd, and how far it moves as the gap opens by ordinary repositioning."""
        matches = [pair.follow(bone, found.poses[bone], surfaces[bone], stage) for bone in (0, 1)]
        steps = _list_steps(matches, REPOSITIONING * pair.width)
        readings = []
        for visit, sign in enumerate((-0.5, 0.5)):
            curves = {
                name: poses[visit](shape + sign * pair.displace(shape, own)) * pixel / found.scale**sign
                for name, poses, shape, own in zip(joint.bones, found.poses, shapes, steps, strict=True)
            }
            readings.append(read_joints(anatomy, curves, dict.fromkeys(curves, False), appears_as=appears_as))
        return {
            key[1]: _subtract(readings[0][key], readings[1][key])
            for key in readings[0]
            if key[1] not in OF_ONE_BONE
        }

    unchanged = float(np.interp(found.likeness.share, UNCHANGED, (0, 1)))
    local = follow(SURFACE) if surfaces.size else {}
    rigid = follow(RIGID) if local and unchanged else local
    differences = {
        name: _choose(rigid[name], local[name], unchanged)
        for name in rigid
        if np.isfinite([rigid[name], local[name]]).all()
    }
    return Comparison(
        scale=found.scale * abs(second.frame.factor / first.frame.factor),
        strain=max(each.strain for each in found.bones),
        is_same_joint=found.is_same_joint(gaps, is_condylar(joint)),
        is_same_film=found.is_same_film(),
        differences=differences,
    )


def _subtract(before: Reading, after: Reading) -> tuple[float, float, float]:
    """A measure's change, its sd and its repositioning, from its readings at the steps of `_list_steps`."""
    changes = after.signed - before.signed
    moves = changes - changes[0]
    return after.values[0] - before.values[0], float(np.linalg.norm(moves[3:])), np.abs(moves[1:3]).max()


def _list_steps(matches: list[Match], opening: float) -> np.ndarray:
    """(2, S, parameters): the best steps; those with the gap wider and narrower; then each one sd off."""
    size = len(matches[0].step)
    steps = np.repeat([[each.step] for each in matches], 3 + 2 * size, axis=1)
    steps[:, 1:3, 1] += np.array([[-1, 1], [1, -1]]) * opening / 2
    for bone, match in enumerate(matches):
        steps[bone, 3 + bone * size : 3 + (bone + 1) * size] += np.linalg.cholesky(match.covariance).T
    return steps


def _choose(
    rigid: tuple[float, float, float], local: tuple[float, float, float], unchanged: float
) -> Difference:
    """The whole bones' change, which is the more precise, unless the surfaces show another."""
    disagreement = (rigid[0] - local[0]) / (AGREEMENT * np.hypot(rigid[1], local[1]) + 1e-12)
    share = unchanged * np.exp(-(disagreement**4))
    return Difference(
        change=share * rigid[0] + (1 - share) * local[0],
        sd=share * RIGID_FACTOR * rigid[1] + (1 - share) * SURFACE_FACTOR * local[1],
        repositioning=max(rigid[2], local[2]),
    )
