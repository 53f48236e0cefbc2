"""A trained model: everything that users do with one."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.errors import InputError
from napari_alssm.evidence.objectives import Objective
from napari_alssm.evidence.potentials import Potential
from napari_alssm.geometry.outline import Outline
from napari_alssm.inference.correct import condition
from napari_alssm.inference.draws import SAMPLES, Draws, draw_laplace
from napari_alssm.inference.fit import Fit, find_visible, fit_image_curve
from napari_alssm.inference.layout import Layout
from napari_alssm.inference.locate import Box, Locator, Sighting
from napari_alssm.inference.paper_fit import draw_smooth_offsets, fit_generated_shape, make_potentials
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.model.archive import pack, write_archive
from napari_alssm.model.calibration import Calibration, Widening
from napari_alssm.model.card import Card
from napari_alssm.model.edge_maps import EdgeMaps, map_edges
from napari_alssm.model.presets import EvidenceChoice, PriorChoice, SamplePreset
from napari_alssm.model.seise import SeiseModel
from napari_alssm.model.side import settle_side
from napari_alssm.model.snapshot import DrawsCallback
from napari_alssm.priors.gplvm import Gplvm
from napari_alssm.priors.latent import ImageCurve, LatentShape
from napari_alssm.priors.pose import PosePrior
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.progress import ProgressCallback, ignore_progress
from napari_alssm.result import Instance, Result
from napari_alssm.threads import single_threaded_blas

if TYPE_CHECKING:
    from napari_alssm.evidence.unet import UNet

FitPreset = Literal["default", "alssm"]


@dataclass(frozen=True, eq=False)
class BoneModel:
    """What is known of one bone's shape."""

    name: str
    closed: bool
    gplvm: Gplvm

    @property
    def shapes(self) -> np.ndarray:
        """The (N, 110, 2) aligned training shapes."""
        return self.gplvm.data.reshape(len(self.gplvm.data), -1, 2)


@dataclass(frozen=True, eq=False)
class Finding:
    """The anatomy in one image and its automatic fit: where every method, and every correction, starts."""

    sighting: Sighting
    fit: Fit
    draws: Draws
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Outlines one anatomy. Get one from `train` or `load_model`.

    `pose` is in the layout's view, and `weights` are the U-net's.
    """

    anatomy: Anatomy
    card: Card
    bones: tuple[BoneModel, ...]
    pose: PosePrior
    layout: Layout
    weights: dict[str, np.ndarray]
    calibration: Calibration
    seise: SeiseModel

    def __repr__(self) -> str:
        return f"<Model {self.identifier} of {', '.join(self.anatomy.bone_names)}>"

    @cached_property
    def identifier(self) -> str:
        """The anatomy's name and a hash of everything in the model."""
        return f"{self.anatomy.name}-{hashlib.sha256(b''.join(pack(self))).hexdigest()[:12]}"

    def save(self, path: str | Path) -> None:
        """Write the model file."""
        write_archive(self, path)

    @cached_property
    def network(self) -> UNet:
        from napari_alssm.evidence.unet import restore_unet  # torch takes a second to import

        return restore_unet(self.weights)

    @cached_property
    def locator(self) -> Locator:
        generated = SkeletonPrior(
            self.pose.loosen(), tuple(LatentShape(b.gplvm, b.closed) for b in self.bones)
        )
        return Locator(
            self.network, self.layout, generated, self.calibration.support * self.calibration.resemblance
        )

    @cached_property
    def prior(self) -> SkeletonPrior:
        """The default prior of the image's curves, in the layout's view."""
        return SkeletonPrior(
            self.pose.loosen(), tuple(ImageCurve(LatentShape(b.gplvm, b.closed)) for b in self.bones)
        )

    @single_threaded_blas
    def fit(
        self,
        image: Radiograph,
        *,
        preset: FitPreset = "default",
        seed: int = 0,
        box: Box | None = None,
        objective: Objective = 19,
        potential: Potential = "unet",
        truth: Sequence[Outline] = (),
    ) -> Result:
        """Find the anatomy, outline its bones and measure its joints.

        Parameters
        ----------
        preset
            `default`, or `alssm` for the hand paper's fit.
        seed
            For the outline samples.
        box
            (first row, first column, last row, last column): where to look.
        objective, potential, truth
            For `alssm` alone: the paper's equation, its edge potential, and the outlines for the `true` one.
        """
        check_choice("preset", preset, FitPreset)
        check_choice("objective", objective, Objective)
        check_choice("potential", potential, Potential)
        finding = self.find(image, box, seed)
        draws = None
        if finding is not None and preset == "alssm":
            draws = self.fit_as_paper(finding, objective, potential, truth)[0]
        return self.report(image, finding, f"fit/{preset}", draws)

    @single_threaded_blas
    def sample(
        self,
        image: Radiograph,
        *,
        preset: SamplePreset = "default",
        seed: int = 0,
        box: Box | None = None,
        prior: PriorChoice | None = None,
        evidence: EvidenceChoice | None = None,
        draws: int | None = None,
        on_draws: DrawsCallback | None = None,
        stop: Event | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Result:
        """As `fit`, but by four Markov chains that run until every measure has converged.

        Parameters
        ----------
        preset
            `default`, or `seise` for the knee paper's method, which uses no network.
        prior, evidence
            In place of the preset's: `pdm` or `gplvm`; `network`, `bands` or `both`.
        draws
            The most draws of each chain. A run that ends unconverged has the status `review`.
        on_draws, stop
            A function that is given each `Snapshot`, and an event that ends the run with what it has.
        """
        from napari_alssm.model.sampling import sample_image  # numba is slow to import

        return sample_image(self, image, preset, seed, box, prior, evidence, draws, on_draws, stop, progress)

    @single_threaded_blas
    def correct(self, result: Result, anchors: ArrayLike, bones: Sequence[str | None] = ()) -> Result:
        """The automatic posterior of `result`, given (N, 2) image points that lie on the true edge.

        `bones` may name each point's bone. A point without one corrects the likeliest outline.
        """
        points, names = np.asarray(anchors, dtype=float).reshape(-1, 2), self.anatomy.bone_names
        if not result.instances or result.model != self.identifier:
            raise InputError(f"{result.image or 'The image'} has no fit by this model to correct.")
        if not np.isfinite(points).all() or len(bones) not in (0, len(points)) or set(bones) - {None, *names}:
            raise InputError(f"A correction needs finite points, each on one of {', '.join(names)}.")
        finding, automatic = result.instances[0].state
        corrected, view = automatic, finding.sighting.view
        if len(points):
            numbers = [names.index(name) if name else None for name in bones or [None] * len(points)]
            fit = condition(finding.fit, finding.draws.sd, self.layout, view.from_image(points), numbers)
            corrected = self.report(
                view.image, finding, "fit/default", draw_laplace(fit, self.layout, finding.seed)
            )
        instance = replace(corrected.instances[0], anchors=points, state=(finding, automatic))
        return replace(corrected, instances=(instance,))

    @single_threaded_blas
    def edge_maps(self, image: Radiograph, truth: Sequence[Outline] = (), box: Box | None = None) -> EdgeMaps:
        """The U-net's probabilities, the edge map and the potentials; `true` if `truth` has every bone."""
        sighting = self.locator.locate(image, box)
        if sighting is None:
            raise InputError(self._say_not_found(image))
        return map_edges(sighting, self.anatomy.bone_names, self._order(truth))

    def find(self, image: Radiograph, box: Box | None = None, seed: int = 0) -> Finding | None:
        """Locate the anatomy and fit the default posterior; None if it is not in the image."""
        sighting = self.locator.locate(image, box)
        if sighting is None or not self.calibration.recognises(sighting):
            return None
        return self.refine(sighting, seed)

    def refine(self, sighting: Sighting, seed: int = 0) -> Finding | None:
        """The default posterior that follows from a sighting; None if too little of a bone is visible."""
        fit = fit_image_curve(sighting, self.layout, self.prior, self.calibration.noise)
        if fit.visible.sum(axis=1).min() < 20:
            return None
        return Finding(sighting, fit, draw_laplace(fit, self.layout, seed), seed)

    def fit_as_paper(
        self,
        finding: Finding,
        objective: Objective = 19,
        potential: Potential = "unet",
        truth: Sequence[Outline] = (),
    ) -> tuple[Draws, np.ndarray]:
        """The hand paper's outlines with the spread of eq. 12, and each bone's s²σ²(t)."""
        sighting, gamma_squared = finding.sighting, self.calibration.gamma_squared
        potentials = make_potentials(sighting, potential, self._order(truth))
        gplvms = [bone.gplvm for bone in self.bones]
        points, variances = fit_generated_shape(
            sighting, self.layout, gplvms, potentials, objective, gamma_squared
        )
        sd = np.sqrt(gamma_squared + variances)
        offsets = draw_smooth_offsets(sd, SAMPLES, np.random.default_rng(finding.seed))
        visible = find_visible(sighting, self.layout, points, finding.fit.visible)
        return Draws(points, points, offsets, sd[:, None] * np.ones(visible.shape), visible), variances

    def report(
        self,
        image: Radiograph,
        finding: Finding | None,
        method: str,
        draws: Draws | None = None,
        doubts: Sequence[str] = (),
    ) -> Result:
        """The calibrated result of `draws`, by default the finding's own, with its side and its verdict."""
        widening = self.calibration.widening.get(method, Widening())
        result = Result(
            image.name, self.anatomy, (), image.spacing, image.spacing_source, method, self.identifier
        )
        result = replace(result, image_shape=image.pixels.shape)
        if finding is None:
            return replace(result, message=self._say_not_found(image))
        sighting, names = finding.sighting, self.anatomy.bone_names
        side = settle_side(image, sighting.view.mirrored if self.layout.knows_side else None)
        doubts = [*self.calibration.list_doubts(sighting, finding.draws, names), *side.doubts, *doubts]
        widen = widening.points * self.calibration.allow_for_noise(sighting)
        instance = Instance(
            self.anatomy.instance_name(side.side),
            (draws or finding.draws).to_bones(sighting.view, self.layout, names, widen),
            status="review" if doubts else "ok",
            message=" ".join(doubts),
            side=side.side,
            side_source=side.source,
            appears_as=side.appears_as,
            inverted=sighting.inverted,
        )
        automatic = replace(result, instances=(instance,), interval_scales=widening.measures)
        return replace(automatic, instances=(replace(instance, state=(finding, automatic)),))

    def _order(self, outlines: Sequence[Outline]) -> list[Outline | None]:
        return [
            next((each for each in outlines if each.name == name), None) for name in self.anatomy.bone_names
        ]

    def _say_not_found(self, image: Radiograph) -> str:
        names = ", ".join(self.anatomy.bone_names)
        return f"This model's bones ({names}) were not found in {image.name or 'the image'}."


def check_choice(setting: str, value: object, choices: object) -> None:
    """Refuse a value that the Literal type `choices` does not list."""
    if value not in get_args(choices):
        raise InputError(f"The {setting} '{value}' is not one of {', '.join(map(str, get_args(choices)))}.")
