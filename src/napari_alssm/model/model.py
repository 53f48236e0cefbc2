"""A trained model: everything that users do with one."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from napari_alssm.anatomy.definition import Anatomy, rim_name
from napari_alssm.detection.detection import Detection
from napari_alssm.detection.locate import Box, locate
from napari_alssm.detection.matcher import LEAST_POINTS, Matcher
from napari_alssm.errors import InputError, check_choice
from napari_alssm.evidence.objectives import Objective
from napari_alssm.evidence.potentials import Potential
from napari_alssm.fitting.calibration import Calibration, VarianceFactors
from napari_alssm.fitting.draws import SAMPLES, Draws, draw_laplace
from napari_alssm.fitting.fine import FineStage
from napari_alssm.fitting.fit import find_visible, fit_image_curve
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.fitting.linearised import pack_posterior
from napari_alssm.fitting.paper_fit import draw_smooth_offsets, fit_generated_shape, make_potentials
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.model.archive import pack, write_archive
from napari_alssm.model.card import Card
from napari_alssm.model.corrections import correct_result
from napari_alssm.model.edge_maps import EdgeMaps, map_edges
from napari_alssm.model.instances import list_missing_fingers, name_instances, sort_detections
from napari_alssm.model.presets import EvidenceChoice, FitPreset, PriorChoice, SamplePreset
from napari_alssm.priors.gplvm import Gplvm
from napari_alssm.priors.latent import ImageCurve, LatentShape
from napari_alssm.priors.pose import PosePrior
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template
from napari_alssm.progress import ProgressCallback, ignore_progress
from napari_alssm.quality.flags import Flag
from napari_alssm.result import BonePosterior, Result
from napari_alssm.sampling.seise import SeiseModel
from napari_alssm.sampling.snapshot import DrawsCallback
from napari_alssm.threads import map_in_threads, single_threaded_blas

if TYPE_CHECKING:
    from napari_alssm.evidence.unet import UNet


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


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Outlines one anatomy. Get one from `train` or `load_model`.

    `pose` is in the template's view, and `weights` are the U-net's. `fine` is None where a second look
    at the joints did not help.
    """

    anatomy: Anatomy
    card: Card
    bones: tuple[BoneModel, ...]
    pose: PosePrior
    template: Template
    weights: dict[str, np.ndarray]
    calibration: Calibration
    seise: SeiseModel
    fine: FineStage | None = None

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
    def matcher(self) -> Matcher:
        generated = SkeletonPrior(
            self.pose.loosen(), tuple(LatentShape(b.gplvm, b.closed) for b in self.bones)
        )
        usual, names = self.calibration, self.anatomy.bone_names
        return Matcher(
            self.network, self.template, generated, names, usual.support * usual.resemblance, usual.recognises
        )

    @cached_property
    def prior(self) -> SkeletonPrior:
        """The default prior of the image's curves, in the template's view."""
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
        """Find every instance of the anatomy, outline its bones and measure its joints.

        Parameters
        ----------
        preset
            `default`, or `alssm` for the hand paper's fit.
        seed
            For the outline samples.
        box
            (first row, first column, last row, last column): where to look for one instance.
        objective, potential, truth
            For `alssm` alone: the paper's equation, its edge potential, and the outlines for the `true` one.
        """
        check_choice("preset", preset, FitPreset)
        check_choice("objective", objective, Objective)
        check_choice("potential", potential, Potential)
        instance_fits = self.find(image, box, seed)
        if preset == "alssm":
            instance_fits = [
                self.draw_generated(each, *self.fit_generated(each.detection, objective, potential, truth))
                for each in instance_fits
            ]
        return self.report(image, instance_fits, f"fit/{preset}", whole=box is None)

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
        from napari_alssm.sampling.run import sample_image  # numba is slow to import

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
        factors = self.calibration.variance_factors.get("fit/default", VarianceFactors())
        return correct_result(
            result, points, bones or [None] * len(points), self.prior, self.template, factors
        )

    @single_threaded_blas
    def edge_maps(self, image: Radiograph, truth: Sequence[Outline] = (), box: Box | None = None) -> EdgeMaps:
        """The U-net's probabilities, the edge map and the potentials; `true` if `truth` has every bone.

        They are those of the first instance; a `box` chooses another.
        """
        instance_fits = self.find(image, box)
        if not instance_fits:
            raise InputError(self._flag_not_found(image).message)
        detection = instance_fits[0].detection
        return map_edges(detection, self.anatomy.bone_names, self._order(truth, detection))

    def find(self, image: Radiograph, box: Box | None = None, seed: int = 0) -> list[InstanceFit]:
        """Locate each instance and fit its default posterior. They come limb by limb, from the left."""
        detections = sort_detections(locate(self.matcher, image, box))
        return list(filter(None, map_in_threads(lambda each: self.refine(each, seed), detections)))

    def refine(self, detection: Detection, seed: int = 0) -> InstanceFit | None:
        """The default posterior that follows from a detection; None if too little of a bone is visible."""
        fit = fit_image_curve(detection, self.template, self.prior, self.calibration.noise)
        if fit.visible[detection.present].sum(axis=1).min() < LEAST_POINTS / 2:
            return None
        coarse = InstanceFit(detection, fit, draw_laplace(fit, self.template, seed), seed)
        if self.fine is None:
            return coarse
        return self.fine.refit(coarse, self.fine.read(detection, fit, self.template), self.template)

    def fit_generated(
        self,
        detection: Detection,
        objective: Objective = 19,
        potential: Potential = "unet",
        truth: Sequence[Outline] = (),
    ) -> tuple[np.ndarray, np.ndarray]:
        """The hand paper's outlines, and each bone's s²σ²(t)."""
        potentials = make_potentials(detection, potential, self._order(truth, detection))
        gplvms, gamma_squared = [bone.gplvm for bone in self.bones], self.calibration.gamma_squared
        return fit_generated_shape(detection, self.template, gplvms, potentials, objective, gamma_squared)

    def draw_generated(
        self, instance_fit: InstanceFit, points: np.ndarray, variances: np.ndarray
    ) -> InstanceFit:
        """The fit that reports the hand paper's outlines, with the spread of eq. 12."""
        sd = np.sqrt(self.calibration.gamma_squared + variances)
        offsets = draw_smooth_offsets(sd, SAMPLES, np.random.default_rng(instance_fit.seed))
        visible = find_visible(instance_fit.detection, self.template, points, instance_fit.fit.visible)
        draws = Draws(points, points, offsets, sd[:, None] * np.ones(visible.shape), visible)
        return replace(instance_fit, reported=draws)

    def report(
        self, image: Radiograph, instance_fits: Sequence[InstanceFit], method: str, whole: bool = False
    ) -> Result:
        """The calibrated result of some fits, each with its name, its side and its verdict.

        If the `whole` image was searched, the fingers that a hand lacks follow as failed instances.
        """
        variance_factors, names = (
            self.calibration.variance_factors.get(method, VarianceFactors()),
            self.anatomy.bone_names,
        )
        anatomy = self.anatomy if all(each.rims for each in instance_fits) else self.anatomy.without_rims()
        result = Result(image.name, anatomy, (), image.spacing, image.spacing_source, method, self.identifier)
        result = replace(result, image_shape=image.pixels.shape)
        if not instance_fits:
            return replace(result, flags=(self._flag_not_found(image),))
        detections, instances = [each.detection for each in instance_fits], []
        named = name_instances(image, self.anatomy, detections, self.template.knows_side)
        for instance_fit, detection, instance in zip(instance_fits, detections, named, strict=True):
            flags = self.calibration.flag_fit(
                detection, instance_fit.coarse or instance_fit.draws, self.template, self.anatomy
            )
            noise_factor = self.calibration.allow_for_noise(detection)
            view, widen = detection.view, variance_factors.points * noise_factor
            bones = (instance_fit.reported or instance_fit.draws).to_bones(view, self.template, names, widen)
            instances.append(
                replace(
                    instance,
                    bones=bones,
                    flags=(*flags, *instance.flags, *instance_fit.flags),
                    out_of_frame=tuple(names[bone] for bone in detection.out_of_view),
                    posterior=pack_posterior(instance_fit, noise_factor),
                    rims=self._place_rims(instance_fit, noise_factor),
                    widest_sd=(self.calibration.widest_sd or np.inf) * view.scale,
                )
            )
        missing = list_missing_fingers(detections, named) if whole else []
        return replace(result, instances=(*instances, *missing), interval_scales=variance_factors.measures)

    def _place_rims(self, instance_fit: InstanceFit, noise_factor: float) -> tuple[BonePosterior, ...]:
        """The rims in the image. They are the default fit's, whichever method drew the bones."""
        if instance_fit.rims is None:
            return ()
        widen = noise_factor * self.calibration.variance_factors.get("fit/default", VarianceFactors()).points
        names = [rim_name(name) for name in self.anatomy.bone_names]
        return instance_fit.rims.to_bones(instance_fit.detection.view, self.template, names, widen)

    def _order(self, outlines: Sequence[Outline], detection: Detection) -> list[Outline | None]:
        """For each bone, the outline of that name that lies nearest to the detected one."""
        centres = detection.view.to_image(detection.points.mean(axis=1))
        return [
            min(
                (each for each in outlines if each.name == name),
                key=lambda each: float(np.linalg.norm(each.points.mean(axis=0) - centre)),
                default=None,
            )
            for name, centre in zip(self.anatomy.bone_names, centres, strict=True)
        ]

    def _flag_not_found(self, image: Radiograph) -> Flag:
        details = {"bones": ", ".join(self.anatomy.bone_names), "image": image.name or "the image"}
        return Flag("not_found", "failed", "film", details)
