"""Straightening the ridge on which the pose lies when a bone at an end of the chain has no evidence.

The pose's frame runs through the first and the last bone. If one of them is free, so are the frame's scale
and rotation, and the other bones stay on their edges only along a curve, off which trajectories diverge. This
change of coordinates makes each such bone's pivot, the middle of its evidence, linear in the parameters. At
the mode it is the identity to first order.

Points are complex (row + i·column), and so are gradients by points.
"""

from typing import NamedTuple

import numpy as np

from napari_alssm.compiling import compiled
from napari_alssm.geometry.similarity import to_complex
from napari_alssm.priors.skeleton import SkeletonPrior


class PoseRidge(NamedTuple):
    """The pose about a mode, for the K bones that have evidence, an end bone first. K is 0 if both ends have.

    Attributes
    ----------
    mode, sd
        The pose's parameters at the mode, and its prior's sd.
    factor
        The frame's scale and rotation there.
    pivots, arms : (K,) complex arrays
        Each pivot in the frame, and relative to its bone's centre.
    by_factor, by_centre : (K, local parameters) complex arrays
        The derivatives of each bone's log factor, and of its centre.
    from_end
        Whether the first bone is an end bone, which the frame's origin then follows.
    """

    mode: np.ndarray
    sd: np.ndarray
    factor: complex
    pivots: np.ndarray
    arms: np.ndarray
    by_factor: np.ndarray
    by_centre: np.ndarray
    from_end: bool


def find_pose_ridge(prior: SkeletonPrior, mode: np.ndarray, held: np.ndarray) -> PoseRidge:
    """The ridge through the `mode` of a posterior that has evidence of the `held` (bones, points)."""
    pose, count, seen = prior.pose, len(held), [bone for bone, points in enumerate(held) if points.any()]
    ends = [bone for bone in (0, count - 1) if bone in seen]
    bones = np.array([] if len(ends) == 2 else [*ends, *(each for each in seen if each not in ends)], int)
    values, points = pose.mean + pose.sd * mode[: pose.size], to_complex(prior.points(mode[: prior.size]))
    factor = np.exp(complex(*values[2:4]))
    middles = np.array([points[bone, held[bone]].mean() for bone in bones], complex)
    pivots = (middles - complex(*values[:2])) / factor
    by_factor, by_centre = (np.array(pose.embedding[rows], order="C") for rows in (bones, count + bones))
    arms = pivots - by_centre @ values[4:]
    return PoseRidge(
        mode[: pose.size].copy(),
        np.array(pose.sd),
        factor,
        pivots,
        arms,
        by_factor,
        by_centre,
        len(ends) == 1,
    )


@compiled
def _measure_drift(parameters: np.ndarray, ridge: PoseRidge) -> tuple:
    """How far each pivot must move in the frame to lie where a linear pose would put it.

    Then that position in the frame, and the changes since the mode of the frame's and the bones' log factors.
    """
    change = ridge.sd * (parameters[: len(ridge.sd)] - ridge.mode)
    turn, own = complex(change[2], change[3]), (ridge.by_factor * change[4:]).sum(axis=1)
    carried = ridge.pivots + (ridge.by_centre * change[4:]).sum(axis=1)
    linear = (carried + ridge.arms * own + ridge.pivots * turn) * np.exp(-turn)
    return linear - carried - ridge.arms * (np.exp(own) - 1), linear, turn, own


@compiled
def follow_ridge(parameters: np.ndarray, ridge: PoseRidge) -> tuple[np.ndarray, float]:
    """The target's parameters for straightened ones, and the logarithm of the map's Jacobian."""
    if not len(ridge.pivots):
        return parameters, 0.0
    drift, _, turn, _ = _measure_drift(parameters, ridge)
    moved, common = parameters.copy(), drift[0] if ridge.from_end else 0j
    shift = common * ridge.factor * np.exp(turn)
    moved[0], moved[1] = moved[0] + shift.real / ridge.sd[0], moved[1] + shift.imag / ridge.sd[1]
    for bone in range(int(ridge.from_end), len(drift)):
        moved[4 : len(ridge.sd)] += (
            ridge.by_centre[bone].conjugate() * (drift[bone] - common)
        ).real / ridge.sd[4:]
    return moved, -2 * turn.real * (len(drift) - ridge.from_end)


@compiled
def pull_along_ridge(gradient: np.ndarray, parameters: np.ndarray, ridge: PoseRidge) -> None:
    """Turn a gradient by the target's parameters into one by the straightened ones, with the Jacobian's."""
    if not len(ridge.pivots):
        return
    drift, linear, turn, own = _measure_drift(parameters, ridge)
    size, back = len(ridge.sd), np.exp(-turn)
    by_values = gradient[:size] / ridge.sd
    by_drift = (ridge.by_centre * by_values[4:]).sum(axis=1)
    by_turn = complex(-2 * (len(drift) - ridge.from_end), 0)
    if ridge.from_end:
        by_common = complex(by_values[0], by_values[1]) * (ridge.factor / back).conjugate()
        by_drift[0] = by_common - by_drift[1:].sum()
        by_turn += by_common * drift[0].conjugate()
    by_turn += (by_drift * (ridge.pivots * back - linear).conjugate()).sum()
    gradient[2] += ridge.sd[2] * by_turn.real
    gradient[3] += ridge.sd[3] * by_turn.imag
    for bone in range(len(drift)):
        swing = ridge.arms[bone] * (back - np.exp(own[bone]))
        slopes = ridge.by_centre[bone] * (back - 1) + ridge.by_factor[bone] * swing
        gradient[4:size] += ridge.sd[4:] * (slopes.conjugate() * by_drift[bone]).real
