"""Making detections: rendering a view, running the network, and laying the generated shapes on its logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_alssm.detection.detection import Detection
from napari_alssm.evidence.edges import EdgeEvidence, find_crossings
from napari_alssm.evidence.passes import Network, predict_in_view, predict_once, predict_twice
from napari_alssm.evidence.resemblance import measure_resemblance, read_profiles
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_complex
from napari_alssm.posterior import Posterior
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template

LEAST_POINTS = 20
"""A bone with fewer of its points in the image is out of view."""
LEAST_SUPPORT = 0.5
"""A bone at the end of a chain with less support is left out, so that the other joints are measured."""
ROUNDS = [(reach, np.inf) for reach in (32, 24, 16, 12, 8, 8)]
GROWING_ROUNDS = [(24, 50), (16, 90), (16, 140), (12, 200), (12, np.inf), (8, np.inf), (8, np.inf)]
"""How far to reach for an edge, and how far from a joint, in view pixels.

Where the detector has placed the joints, the outlines grow out from them: a bent finger's metacarpal would
otherwise be laid on its neighbour.
"""


@dataclass(frozen=True, eq=False)
class Matcher:
    """Makes and judges one model's detections.

    `prior` holds the generated shapes in the template's view. `usual_score` is that of held-out cases, and
    `recognises` says whether a detection shows the anatomy.
    """

    network: Network
    template: Template
    prior: SkeletonPrior
    bone_names: tuple[str, ...]
    usual_score: float
    recognises: Callable[[Detection], bool]

    def match_upright(
        self, view: View, inverted: bool, mirrored: bool | None = None, in_part: bool = False
    ) -> Detection:
        """Match in a view of the template's shape, and again if the scale was off.

        The side is chosen, unless `mirrored` says it. With `in_part`, bones may be cut or missing.
        """
        for _ in range(2):
            pixels, logits = predict_in_view(view, inverted, partial(predict_twice, self.network))
            ways = (view, pixels, logits), (view.flip(), pixels[:, ::-1], logits[..., ::-1])
            sides = [
                self.lay_on(each, inverted, shown, fields, in_part=in_part)
                for each, shown, fields in ways
                if mirrored in (None, each.mirrored)
            ]
            detection = max(sides, key=lambda side: side.log_density + self._weigh_side(side))
            view = self.turn_upright(detection)
            if abs(view.pose.factor / detection.view.pose.factor - 1) < 0.12 or detection.support < 0.2:
                break
        return detection

    def match_roughly(self, view: View, inverted: bool, in_part: bool) -> Detection:
        """One pass of the network over a view that is only about upright, and so is widened."""
        shape = pad_shape(np.maximum(view.shape, 0.35 * max(view.shape)))
        shift = Similarity(1, complex(to_complex(np.subtract(shape, view.shape) / 2)))
        wide = replace(view, shape=shape)
        pixels, logits = predict_in_view(wide, inverted, partial(predict_once, self.network))
        prior = replace(self.prior, pose=self.prior.pose.move(shift))
        return self.lay_on(wide, inverted, pixels, logits, prior, in_part)

    def turn_upright(self, detection: Detection) -> View:
        """The view in which a detection's bones lie as the template's do."""
        used = self.template.usual & (detection.present | ~detection.present.any())[:, None]
        change = fit_similarity(self.template.points[used], detection.points[used])
        return detection.view.move(change, self.template.shape)

    def _weigh_side(self, detection: Detection) -> float:
        """The network's vote that the medial half of the bones lies on the view's right."""
        bone = detection.bone_logits.max(axis=0) > 0
        right = np.sign(np.arange(bone.shape[1]) - (bone.shape[1] - 1) / 2)
        vote = np.sum(detection.logits[:, -1].mean(axis=0) * right * bone) / max(bone.sum(), 1)
        return 5 * float(vote) * self.template.knows_side

    def lay_on(
        self,
        view: View,
        inverted: bool,
        pixels: np.ndarray,
        logits: np.ndarray,
        prior: SkeletonPrior | None = None,
        in_part: bool = False,
    ) -> Detection:
        """Robust Gauss-Newton on pose and latent points, reaching less far each round."""
        prior, usual = prior or self.prior, self.template.usual
        parameters, bones = np.zeros(prior.size), logits[:, :-1].mean(axis=0)
        for reach, extent in GROWING_ROUNDS if in_part else ROUNDS:
            points = prior.points(parameters)
            normals = self.template.normals(points)
            in_image = usual & view.sees(points)
            seen = in_image & inside_frame(points, view.shape)
            offset, _, found = find_crossings(bones, points, normals, reach)
            weights = (
                (seen & found & (self.template.joint_distances < extent)) / np.hypot(reach / 4, offset) / 1.5
            )
            evidence = EdgeEvidence(
                points + offset[..., None] * normals, normals, weights, np.zeros_like(weights)
            )
            parameters = Posterior(prior, (evidence,)).expand(parameters).peak
        misfit = np.where(found, offset, reach) ** 2
        expected = np.maximum(in_image.sum(axis=1), 1 if in_part else 0.7 * usual.sum(axis=1))
        support = np.sum(seen * np.exp(-misfit / 18), axis=1) / expected
        out_of_view = in_part & (in_image.sum(axis=1) < LEAST_POINTS)
        present = _trim_chain(~out_of_view, support) if in_part else ~out_of_view
        profiles = read_profiles(pixels, points, normals)
        cost = np.sum(seen * np.log1p(misfit)) * usual.sum() / max(seen.sum(), 1) / 4
        return Detection(
            view,
            inverted,
            pixels,
            logits,
            prior,
            parameters,
            support=float(support[present].min()) if present.sum() >= min(2, len(present)) else 0.0,
            resemblance=measure_resemblance(profiles, self.template.profiles, seen & present[:, None]),
            log_density=float(-cost - parameters @ parameters / 2),
            out_of_view=tuple(np.flatnonzero(out_of_view).tolist()),
            unrecognised=tuple(np.flatnonzero(~out_of_view & ~present).tolist()),
        )


def _trim_chain(in_view: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The bones in view, without unsupported ones at either end, as long as a joint remains."""
    present = in_view.copy()
    while present.sum() > 2:
        worst = min(np.flatnonzero(present)[[0, -1]], key=support.__getitem__)
        if support[worst] >= LEAST_SUPPORT:
            break
        present[worst] = False
    return present
