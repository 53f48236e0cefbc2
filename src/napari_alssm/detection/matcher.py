"""Making detections: rendering a view, running the network, and laying the generated shapes on its logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_alssm.detection.detection import Detection, average_passes
from napari_alssm.detection.masks import slide_on_to_edges, stretch_on_to_masks, swing_on_to_mask
from napari_alssm.evidence.edges import EdgeEvidence, find_crossings
from napari_alssm.evidence.passes import Network, predict_in_view, predict_once, predict_twice
from napari_alssm.evidence.resemblance import measure_resemblance, read_profiles
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.contact import frame_bone
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_complex, to_points
from napari_alssm.posterior import Posterior
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template

LEAST_POINTS = 20
"""A bone with fewer of its points in the image is out of view."""
LEAST_SUPPORT = 0.5
"""A bone with less support is doubtful, or is left out from the end of a chain."""
ROUNDS = [(reach, np.inf) for reach in (32, 24, 16, 12, 8, 8)]
ALIKE_ROUNDS = [(reach, np.inf) for reach in (16, 16, 16, 12, 8, 8)]
GROWING_ROUNDS = [(24, 50), (20, 80), (20, 110), (16, 150), (16, 200), (12, np.inf), (8, np.inf), (8, np.inf)]
"""How far to reach for an edge, and how far from a joint, in view pixels.

Where the detector has placed the joints, the outlines grow out from them: a bent finger's metacarpal would
otherwise be laid on its neighbour. Look-alikes reach less far for the same reason.
"""
MARGIN = 8.0
"""In view pixels. A view is widened until the outlines lie this far inside it."""


@dataclass(frozen=True, eq=False)
class Matcher:
    """Makes and judges the detections of one model, or of one `variant` of it.

    `prior` holds the generated shapes in the template's view. `usual_score` is that of held-out cases, and
    `recognises` says whether a detection shows the anatomy.

    Two choices recur. With `in_part`, bones may be cut or missing. With `keeps_bones`, the instance is known
    to be there, so a bone with little support is doubtful and is not left out.
    """

    network: Network
    template: Template
    prior: SkeletonPrior
    bone_names: tuple[str, ...]
    usual_score: float
    recognises: Callable[[Detection], bool]
    variant: str = ""

    def predict(self, view: View, inverted: bool) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and the logits of an upright view."""
        return predict_in_view(
            view, inverted, partial(predict_twice, self.network, order=self.template.mirror_order)
        )

    def match_upright(
        self,
        start: View | Detection,
        inverted: bool,
        mirrored: bool | None = None,
        in_part: bool = False,
        keeps_bones: bool = False,
    ) -> Detection:
        """Match in a view of the template's shape, or around a rough match; and again if the scale was off.

        The side is chosen, unless `mirrored` says it.
        """
        mirrored = False if self.template.mirror_order else mirrored
        for _ in range(2):
            view = start if isinstance(start, View) else self.turn_upright(start)
            pixels, logits = self.predict(view, inverted)
            ways = (view, pixels, logits), (view.flip(), pixels[:, ::-1], logits[..., ::-1])
            sides = []
            for each, shown, fields in (way for way in ways if mirrored in (None, way[0].mirrored)):
                carries_on = (
                    keeps_bones and isinstance(start, Detection) and start.view.mirrored == each.mirrored
                )
                guess = each.from_image(start.view.to_image(start.points)) if carries_on else None  # type: ignore[union-attr]
                sides.append(self.lay_on(each, inverted, shown, fields, None, in_part, keeps_bones, guess))
            votes = len(sides) > 1 and self.template.knows_side
            start = max(sides, key=lambda side: side.log_density + (self._weigh_side(side) if votes else 0))
            if (
                abs(self.turn_upright(start).pose.factor / start.view.pose.factor - 1) < 0.12
                or start.support < 0.2
            ):
                break
        assert isinstance(start, Detection)
        return start

    def match_roughly(
        self, view: View, inverted: bool, in_part: bool, keeps_bones: bool, middles: Mapping[int, complex]
    ) -> Detection:
        """One pass of the network over a view that is only about upright, and so is widened.

        `middles` says where in `view` the detector saw some of the bones.
        """
        kinds = np.array(self.template.kinds) if middles else np.arange(len(self.bone_names))
        counts, margin = (
            np.bincount(kinds),
            0 if not middles else 32 if kinds.max() + 1 == len(kinds) else 128,
        )
        wide = replace(view, shape=pad_shape(np.maximum(np.add(view.shape, margin), 0.45 * max(view.shape))))
        pixels, logits = predict_in_view(wide, inverted, partial(predict_once, self.network))
        guess = self.template.points + np.subtract(wide.shape, view.shape) / 2
        for bone in (bone for bone in middles if counts[kinds[bone]] == 1):
            usual = frame_bone(self.template.points[bone, self.template.usual[bone]]).shift
            guess[bone] += to_points(np.array(middles[bone] - usual))
        for alike in (kinds == kind for kind in np.flatnonzero(counts > 1)):
            normals = self.template.normals(guess)[alike]
            guess[alike] = slide_on_to_edges(guess[alike], normals, logits[0, alike.argmax()])
        return self.lay_on(
            wide, inverted, pixels, logits, None, in_part, keeps_bones, guess if middles else None
        )

    def lay_blind(self, view: View, inverted: bool) -> Detection:
        """The mean shapes in a view, with no evidence."""
        logits = np.full((2, len(self.bone_names) + 1, *view.shape), -1, np.float32)
        return self.lay_on(view, inverted, np.zeros(view.shape, np.float32), logits)

    def turn_upright(self, detection: Detection) -> View:
        """The view in which a detection's bones lie as the template's do, widened if they bend out of it."""
        used = self.template.usual & (detection.present | ~detection.present.any())[:, None]
        change = fit_similarity(self.template.points[used], detection.points[used])
        view = detection.view.move(change, self.template.shape)
        closed = detection.points[detection.present & self.template.closed].reshape(-1, 2)
        reach = np.abs(change.inverse()(closed[detection.view.sees(closed)]) - view.centre).max(
            axis=0, initial=0
        )
        return replace(
            view, shape=pad_shape(np.clip(2 * (reach + MARGIN), view.shape, np.add(view.shape, 224)))
        )

    def _swing_ends(self, points: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The outlines with each end bone turned on to its mask, since only one joint has placed it."""
        swung = points.copy()
        for bone in (0, -1):
            distances = self.template.joint_distances[bone]
            pivot = points[bone, distances < np.sqrt(self.template.areas[bone]) / 3].mean(axis=0)
            swung[bone] = swing_on_to_mask(points[bone], pivot, logits[bone])
        return swung

    def _weigh_side(self, detection: Detection) -> float:
        """The network's vote that the medial half of the bones lies on the view's right."""
        bone = detection.bone_logits.max(axis=0) > 0
        right = np.sign(np.arange(bone.shape[1]) - (bone.shape[1] - 1) / 2)
        return 5 * float(np.sum(detection.logits[:, -1].mean(axis=0) * right * bone) / max(bone.sum(), 1))

    def lay_on(
        self,
        view: View,
        inverted: bool,
        pixels: np.ndarray,
        logits: np.ndarray,
        placement: Similarity | None = None,
        in_part: bool = False,
        keeps_bones: bool = False,
        guess: np.ndarray | None = None,
    ) -> Detection:
        """Robust Gauss-Newton on pose and latent points, reaching less far each round.

        The template starts where `placement` takes it, by default in the view's middle; or on the (bones,
        points, 2) outlines of a `guess`.
        """
        offset = np.zeros(2) if placement else np.subtract(view.shape, self.template.shape) / 2
        moved = self.prior.pose.move(placement or Similarity(1, complex(to_complex(offset))))
        prior, usual = replace(self.prior, pose=moved), self.template.usual
        parameters, bones = np.zeros(prior.size), average_passes(logits)

        def draw_in(parameters: np.ndarray, reach: float, extent: float) -> np.ndarray:
            points, jacobian = prior.linearise(parameters)
            normals = self.template.normals(points)
            shift, _, found = find_crossings(bones, points, normals, reach)
            used = found & usual & view.sees(points) & inside_frame(points, view.shape)
            weights = (used & (self.template.joint_distances < extent)) / np.hypot(reach / 4, shift) / 1.5
            evidence = EdgeEvidence(points + shift[..., None] * normals, normals, weights, 0 * weights)
            return Posterior(prior, (evidence,)).expand_from(parameters, points, jacobian).peak

        rounds = ROUNDS if not in_part else GROWING_ROUNDS if guess is None else GROWING_ROUNDS[2:]
        if guess is not None and not in_part and all(self.template.closed):
            is_alone = np.bincount(self.template.kinds)[list(self.template.kinds)] == 1
            guess = stretch_on_to_masks(guess, (bones > 0) & is_alone[:, None, None])
            rounds = ROUNDS if is_alone.all() else ALIKE_ROUNDS
        elif guess is None and in_part and keeps_bones:
            guess = self._swing_ends(prior.points(draw_in(parameters, *rounds[0])), bones)
        if guess is not None:
            parameters = _follow(prior, guess, usual)
        for reach, extent in rounds[:-1]:
            parameters = draw_in(parameters, reach, extent)
        points, reach = prior.points(parameters), rounds[-1][0]
        normals, in_image = self.template.normals(points), usual & view.sees(points)
        seen, (shift, _, found) = (
            in_image & inside_frame(points, view.shape),
            find_crossings(bones, points, normals, reach),
        )
        parameters = draw_in(parameters, *rounds[-1])
        misfit = np.where(found, shift, reach) ** 2
        expected = np.maximum(in_image.sum(axis=1), 1 if in_part else 0.7 * usual.sum(axis=1))
        support = np.sum(seen * np.exp(-misfit / 18), axis=1) / expected
        in_view = (in_image.sum(axis=1) >= LEAST_POINTS) | (not in_part)
        trusted = (
            _trust_half(in_view, support)
            if keeps_bones
            else _trim_chain(in_view, support)
            if in_part
            else in_view
        )
        profiles = read_profiles(pixels, points, normals)
        cost = np.sum(seen * np.log1p(misfit)) * usual.sum() / max(seen.sum(), 1) / 4
        log_density, weak = (
            -cost - parameters @ parameters / 2,
            tuple(np.flatnonzero(in_view & ~trusted).tolist()),
        )
        if (
            placement is None
        ):  # the fit's prior lies in the template's view, so its parameters hold the offset
            prior, parameters[:2] = self.prior, parameters[:2] + offset / moved.sd[:2]
        return Detection(
            view,
            inverted,
            pixels,
            logits,
            prior,
            parameters,
            support=float(support[trusted].min()) if in_view.sum() >= min(2, len(in_view)) else 0.0,
            resemblance=measure_resemblance(profiles, self.template.profiles, seen & trusted[:, None]),
            log_density=float(log_density),
            out_of_view=tuple(np.flatnonzero(~in_view).tolist()),
            unrecognised=() if keeps_bones else weak,
            doubtful=weak if keeps_bones else (),
            variant=self.variant,
        )


def _follow(prior: SkeletonPrior, guess: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The parameters of the outlines that lie nearest to a guess, point for point."""
    axes = [np.broadcast_to(axis, guess.shape) for axis in np.eye(2)]
    posterior = Posterior(prior, tuple(EdgeEvidence(guess, each, 0.1 * usual, 0.0 * usual) for each in axes))
    parameters = np.zeros(prior.size)
    for _ in range(3):
        parameters = posterior.expand(parameters).peak
    return parameters


def _trim_chain(in_view: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The bones in view, without unsupported ones at either end, as long as a joint remains."""
    present = in_view.copy()
    while present.sum() > 2:
        worst = min(np.flatnonzero(present)[[0, -1]], key=support.__getitem__)
        if support[worst] >= LEAST_SUPPORT:
            break
        present[worst] = False
    return present


def _trust_half(in_view: np.ndarray, support: np.ndarray) -> np.ndarray:
    """The bones in view that have support, and at least the better half of them."""
    return in_view & (support >= min(LEAST_SUPPORT, np.median(support[in_view]) if in_view.any() else 0))
