"""Outline samples in a view, and their way back to the radiograph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_alssm.evidence.view import View
from napari_alssm.fitting.fit import Fit
from napari_alssm.priors.template import Template
from napari_alssm.result import BonePosterior

SAMPLES = 200


@dataclass(frozen=True, eq=False)
class Draws:
    """A posterior as (samples, bones, points) `offsets` along the normals of its (bones, points, 2) `mean`.

    `sd` and `visible` are (bones, points), and `mode` is the most probable outline.
    """

    mean: np.ndarray
    mode: np.ndarray
    offsets: np.ndarray
    sd: np.ndarray
    visible: np.ndarray

    def to_bones(
        self, view: View, template: Template, names: Sequence[str], widen: float
    ) -> tuple[BonePosterior, ...]:
        """The visible part of each bone in image pixels, its spread multiplied by the calibration `widen`."""
        moves = widen * template.normals(self.mean)
        return tuple(
            BonePosterior(
                names[bone],
                closed,
                view.to_image(self.mean[bone, shown]),
                view.to_image(self.mode[bone, shown]),
                view.to_image(
                    self.mean[bone, shown] + self.offsets[:, bone, shown, None] * moves[bone, shown]
                ),
                widen * view.scale * self.sd[bone, shown],
            )
            for bone, shown, closed in template.list_traces(self.visible)
        )


def draw_laplace(fit: Fit, template: Template, seed: int) -> Draws:
    """Samples of the Gaussian at a fit's mode. Only its visible points move."""
    points = fit.points
    slant = np.sum(fit.normal_profiles * template.normals(points), axis=-1, keepdims=True)
    spread = slant * fit.laplace.spread(fit.normal_profiles)
    noise = np.random.default_rng(seed).standard_normal((SAMPLES, spread.shape[-1]))
    offsets = np.zeros((SAMPLES, *fit.visible.shape))
    offsets[:, fit.visible] = noise @ spread[fit.visible].T
    return Draws(points, points, offsets, np.linalg.norm(spread, axis=-1), fit.visible)
