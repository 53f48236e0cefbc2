"""Where the bones lie: the knee paper's global and local parameters (§2, §2.3), for any chain of bones.

The global frame has its origin midway between the centres of the first and last bone, its axis through
them, and the first bone's scale. The local parameters are their separation, each bone's rotation, each
later bone's relative scale, and the place of any bone between the two.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_alssm.geometry.similarity import Similarity, to_points


def _embed_local(bones: int) -> np.ndarray:
    """The (2 · bones, 4 · bones − 4) map from local parameters to each bone's log factor, then its centre."""
    if bones == 1:
        return np.zeros((2, 0), complex)
    factors, centres = np.split(np.eye(2 * bones), 2)
    separation = (centres[-1] - centres[0]) / 2
    return np.array([separation, *factors[1:], *1j * factors, *centres[1:-1], *1j * centres[1:-1]]).T


@dataclass(frozen=True)
class PoseSlack:
    """How much wider the pose prior of a fit is than the training set's poses.

    Attributes
    ----------
    position, log_scale, rotation
        The sd of the global parameters: in radii of the first bone, as a logarithm, and in radians.
    local_factor, local_floor
        A local parameter's learned sd is multiplied by the first, and the second is added in quadrature.
    """

    position: float = 0.5
    log_scale: float = 0.15
    rotation: float = 0.2
    local_factor: float = 1.5
    local_floor: float = 0.05


@dataclass(frozen=True, eq=False)
class PosePrior:
    """Independent Gaussians on (row, column, log scale, rotation), then on the local parameters.

    For two bones those are separation, log relative scale and the two rotations.
    """

    mean: np.ndarray
    sd: np.ndarray

    @property
    def size(self) -> int:
        return len(self.mean)

    @cached_property
    def embedding(self) -> np.ndarray:
        return _embed_local(self.size // 4)

    def place(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each bone's complex factor and shift for standard normal parameters, and their derivatives.

        The last is (2, bones, size): of the factor's logarithm, then of the shift.
        """
        values, bones = self.mean + self.sd * parameters, self.size // 4
        factor, local = np.exp(complex(*values[2:4])), self.embedding @ values[4:]
        arms = factor * local[bones:]
        slopes = np.zeros((2, bones, self.size), complex)
        slopes[0, :, 2:4], slopes[0, :, 4:] = (1, 1j), self.embedding[:bones]
        slopes[1, :, :2], slopes[1, :, 4:] = (1, 1j), factor * self.embedding[bones:]
        slopes[1, :, 2], slopes[1, :, 3] = arms, 1j * arms
        return factor * np.exp(local[:bones]), arms + complex(*values[:2]), slopes * self.sd

    def move(self, change: Similarity) -> "PosePrior":
        """The same prior with its mean carried by `change`."""
        turn = np.log(complex(change.factor))
        return replace(
            self, mean=np.r_[change(self.mean[:2]), self.mean[2:4] + to_points(turn), self.mean[4:]]
        )

    def loosen(self, slack: PoseSlack) -> "PosePrior":
        """A prior for fitting: the whole lies anywhere near, and a joint may be unlike any in training."""
        reach = np.exp(self.mean[2]) * slack.position
        local = np.hypot(slack.local_factor * self.sd[4:], slack.local_floor)
        return replace(self, sd=np.r_[reach, reach, slack.log_scale, slack.rotation, local])


def learn_pose_prior(factors: np.ndarray, shifts: np.ndarray) -> PosePrior:
    """Maximum likelihood from the (cases, bones) complex factors and shifts of unit-size shapes."""
    bones = factors.shape[1]
    axis = shifts[:, -1] - shifts[:, 0] if bones > 1 else factors[:, 0]
    frame, origin = np.abs(factors[:, 0]) * axis / np.abs(axis), (shifts[:, 0] + shifts[:, -1]) / 2

    def log_unwrapped(numbers: np.ndarray) -> np.ndarray:
        usual = np.mean(numbers / np.abs(numbers), axis=0)
        return np.log(numbers / usual) + np.log(usual)

    local = np.hstack([log_unwrapped(factors / frame[:, None]), (shifts - origin[:, None]) / frame[:, None]])
    embedding, turn = _embed_local(bones), log_unwrapped(frame)
    local = (local @ embedding.conj()).real / np.sum(np.abs(embedding) ** 2, axis=0)
    values = np.column_stack([origin.real, origin.imag, turn.real, turn.imag, local])
    return PosePrior(values.mean(axis=0), np.maximum(values.std(axis=0), 1e-3))
