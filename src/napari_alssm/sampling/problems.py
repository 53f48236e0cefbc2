"""The posterior that each preset samples in one image, and the way from its draws back to a fit."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.detection.detection import Detection
from napari_alssm.detection.locate import Box
from napari_alssm.evidence.bands import BandEvidence
from napari_alssm.evidence.edges import EdgeEvidence, link_neighbours
from napari_alssm.evidence.resemblance import measure_resemblance, read_profiles
from napari_alssm.evidence.view import View
from napari_alssm.fitting.calibration import Calibration
from napari_alssm.fitting.draws import SAMPLES, Draws
from napari_alssm.fitting.fit import find_visible, fit_along_normals
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.posterior import Posterior
from napari_alssm.priors.pose import PosePrior
from napari_alssm.priors.skeleton import ShapePrior, SkeletonPrior
from napari_alssm.priors.template import Template
from napari_alssm.sampling.coarse import Placement, search_coarsely
from napari_alssm.sampling.seise import SeiseModel
from napari_alssm.sampling.settings import EvidenceChoice, PriorChoice
from napari_alssm.sampling.target import NormalProfiles, Target
from napari_alssm.sampling.whitening import find_mode

STATED_SIDE = 0.1
"""The log-likelihood for each unit of W by which the other side must beat a stated one."""


class ModelParts(Protocol):
    """What sampling reads of a `Model`."""

    @property
    def anatomy(self) -> Anatomy: ...
    @property
    def template(self) -> Template: ...
    @property
    def pose(self) -> PosePrior: ...
    @property
    def prior(self) -> SkeletonPrior: ...
    @property
    def seise(self) -> SeiseModel: ...
    @property
    def calibration(self) -> Calibration: ...


@dataclass(frozen=True, eq=False)
class Problem:
    """A posterior in a view: where chains `start`, its mode, and the (bones, points) that are reported."""

    target: Target
    start: np.ndarray
    mode: np.ndarray
    detection: Detection
    visible: np.ndarray

    @property
    def view(self) -> View:
        return self.detection.view


def _choose_shapes(model: ModelParts, prior: PriorChoice) -> tuple[ShapePrior, ...]:
    return model.seise.shapes if prior == "pdm" else model.prior.shapes


def _fit_edges(posterior: Posterior, pose: np.ndarray) -> np.ndarray:
    parameters = np.pad(pose, (0, posterior.prior.size - len(pose)))
    for _ in range(4):
        parameters = posterior.expand(parameters).peak
    return parameters


def pose_near_fit(
    model: ModelParts,
    instance_fit: InstanceFit,
    prior: PriorChoice,
    evidence: EvidenceChoice,
    overlap: bool = True,
) -> Problem:
    """The default preset's posterior: of outlines that lie on the fit's normal profiles."""
    fit, detection, template = instance_fit.fit, instance_fit.detection, model.template
    points, start = fit.points, fit.parameters
    skeleton = replace(fit.posterior.prior, shapes=_choose_shapes(model, prior))
    if prior == "pdm":
        start = _fit_edges(replace(fit.posterior, prior=skeleton), start[: skeleton.pose.size])
    bands = BandEvidence()
    if evidence != "network":
        used = fit.visible & detection.view.sees(points)
        bands = model.seise.bands.lay_on(
            detection.pixels, points, used, template.closed, model.seise.weight, overlap
        )
    edges = () if evidence == "bands" else fit.posterior.evidence
    target = Target(Posterior(skeleton, edges), NormalProfiles(points, fit.normal_profiles), bands)
    mode = find_mode(target, start)
    return Problem(target, mode, mode, detection, fit.visible)


def place_coarsely(model: ModelParts, image: Radiograph, box: Box | None, seed: int) -> list[Placement]:
    """The paper's first step."""
    means = SkeletonPrior(model.pose, tuple(shape.truncate(0) for shape in model.seise.shapes))
    return search_coarsely(image, box, model.template, means, model.seise.coarse_bands, seed)


def _pose_at(model: ModelParts, placement: Placement, prior: PriorChoice, overlap: bool) -> Problem | None:
    template, view, seise = model.template, placement.view, model.seise
    skeleton = SkeletonPrior(placement.pose, _choose_shapes(model, prior))
    start = np.pad(placement.parameters, (0, skeleton.size + 2 - placement.pose.size))
    points = skeleton.points(start[:-2])
    used = template.reported & view.sees(points)
    if used.sum(axis=1).min() < 20:
        return None
    bands = seise.bands.lay_on(placement.pixels, points, used, template.closed, seise.weight, overlap)
    target = Target(Posterior(skeleton, ()), bands=bands, uniform_position=True)
    mode = find_mode(target, start)
    points = target.outlines(mode)
    profiles = read_profiles(placement.pixels, points, template.normals(points))
    agrees = (
        view.image.side is not None and template.knows_side and view.mirrored == (view.image.side == "left")
    )
    detection = Detection(
        view,
        placement.inverted,
        placement.pixels,
        logits=np.empty(0),
        prior=skeleton,
        parameters=mode[:-2],
        support=model.calibration.support,
        resemblance=measure_resemblance(profiles, template.profiles, used & template.usual),
        log_density=target(mode)[0] + STATED_SIDE * seise.weight * agrees,
    )
    visible = find_visible(detection, template, points, used)
    return Problem(target, start, mode, detection, visible) if visible.sum(axis=1).min() >= 20 else None


def pose_as_paper(
    model: ModelParts, placements: list[Placement], prior: PriorChoice = "pdm", overlap: bool = True
) -> Problem | None:
    """The posterior of the paper's second step, for the likelier side; None if a bone is out of view."""
    problems = filter(None, (_pose_at(model, placement, prior, overlap) for placement in placements))
    return max(problems, key=lambda problem: problem.detection.log_density, default=None)


def summarise_draws(model: ModelParts, problem: Problem, parameters: np.ndarray) -> Draws:
    """The mean and spread of (draws, size) parameters' outlines, with `SAMPLES` of them evenly picked.

    A point with no normal profile also slides, so its offset is the distance to the whole sampled curve.
    """
    target, template = problem.target, model.template
    mean = np.sum([target.outlines(part).sum(axis=0) for part in _split(parameters)], axis=0) / len(
        parameters
    )
    normals = template.normals(mean)
    picked = np.linspace(0, len(parameters) - 1, min(SAMPLES, len(parameters))).astype(int)
    if target.profiles is not None:
        parts = [np.sum((target.outlines(part) - mean) * normals, axis=-1) for part in _split(parameters)]
        offsets = np.concatenate(parts)
        sd, offsets = offsets.std(axis=0), offsets[picked]
    else:
        outlines = target.outlines(parameters[picked])
        offsets = np.sum((outlines - mean) * normals, axis=-1)
        for draw, bone in np.ndindex(offsets.shape[:2]):
            nearest = find_nearest(mean[bone], outlines[draw, bone], template.closed[bone])
            offsets[draw, bone, nearest.beside] = -nearest.distance[nearest.beside]
        mean, offsets = mean + offsets.mean(axis=0)[..., None] * normals, offsets - offsets.mean(axis=0)
        sd = offsets.std(axis=0)
    return Draws(mean, target.outlines(problem.mode), offsets, np.maximum(sd, 1e-3), problem.visible)


def _split(parameters: np.ndarray) -> list[np.ndarray]:
    """Parts whose outlines take a few megabytes."""
    return np.array_split(parameters, 1 + len(parameters) // 1000)


def find_without_network(model: ModelParts, problem: Problem, draws: Draws, seed: int) -> InstanceFit:
    """An instance's fit whose edges are the sampled outlines, so that a person can correct them.

    Its sd is capped at the network's usual one, with which any fit's is compared: bands are always vaguer.
    """
    detection, mean = problem.detection, draws.mean
    edges = EdgeEvidence(
        mean,
        model.template.normals(mean),
        draws.visible / np.maximum(draws.sd, 0.5),
        link_neighbours(mean, draws.visible, model.calibration.noise.error_length),
    )
    posterior = Posterior(model.prior, (edges,))
    start = _fit_edges(posterior, np.zeros(model.pose.size))
    fit = fit_along_normals(posterior, start, mean, edges.normals, draws.visible)
    capped = replace(draws, sd=np.minimum(draws.sd, min(model.calibration.sd, default=np.inf)))
    return InstanceFit(detection, fit, capped, seed)
