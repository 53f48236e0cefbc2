"""Sampling an image's posterior until every measure has converged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Literal

import numpy as np

from napari_alssm.detection.locate import Box
from napari_alssm.errors import InputError, check_choice
from napari_alssm.fitting.draws import Draws
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.measure.joints import read_joints, scale_reading
from napari_alssm.model.model import Model
from napari_alssm.model.presets import PRESETS, EvidenceChoice, PriorChoice, SamplePreset
from napari_alssm.progress import Progress, ProgressCallback
from napari_alssm.quality.flags import Flag
from napari_alssm.result import Result
from napari_alssm.sampling.chains import CHAINS, Batch, Chain, Schedule, run_chains
from napari_alssm.sampling.coarse import list_blocks
from napari_alssm.sampling.diagnostics import LEAST_ESS, MOST_RHAT, diagnose
from napari_alssm.sampling.hmc import HamiltonianChain
from napari_alssm.sampling.problems import (
    Problem,
    find_without_network,
    place_coarsely,
    pose_as_paper,
    pose_near_fit,
    summarise_draws,
)
from napari_alssm.sampling.random_walk import BlockChain, split_by_variance
from napari_alssm.sampling.snapshot import DrawsCallback, Snapshot
from napari_alssm.sampling.whitening import find_mode, whiten

WARM_UP, MOST_DRAWS = 100, 5000
PAPER_SWEEPS = 2000
SHAPE_BLOCKS = 8
SHOWN = 20


def walk_hamiltonian(problem: Problem, seed: int, draws: int = MOST_DRAWS) -> Iterator[Batch]:
    """Batches of parameters from gradient-based chains, which start at draws of the Laplace approximation."""
    whitened = whiten(problem.target, problem.mode)
    chains: list[Chain] = [
        HamiltonianChain(whitened, rng.standard_normal(problem.target.size), rng)
        for rng in np.random.default_rng(seed).spawn(CHAINS)
    ]
    for batch in run_chains(chains, Schedule(WARM_UP, draws, batch=100)):
        yield batch._replace(positions=whitened.parameters(batch.positions))


def walk_as_paper(problem: Problem, seed: int, draws: int = PAPER_SWEEPS) -> Iterator[Batch]:
    """Batches of parameters from the paper's sampler. `draws` includes the tenth that is burn-in."""
    target, shapes = problem.target, []
    for shape, block in zip(target.prior.shapes, target.prior.blocks, strict=True):
        variances = np.sum(shape.jacobian(np.zeros(shape.size)) ** 2, axis=(0, 1))
        shapes += split_by_variance(variances, SHAPE_BLOCKS, block.start)
    blocks = list_blocks(target, shapes, 0.2)
    chains = [
        BlockChain(target, problem.start, rng, blocks) for rng in np.random.default_rng(seed).spawn(CHAINS)
    ]
    return run_chains(chains, Schedule(draws // 10, draws - draws // 10, batch=50, thin=2))


@dataclass(eq=False)
class Tally:
    """The draws of a run so far, with their measures. The warm-up's are dropped when it ends."""

    model: Model
    problem: Problem

    def __post_init__(self) -> None:
        self.batches: list[Batch] = []
        self.traces: dict[str, np.ndarray] = {}

    def add(self, batch: Batch) -> Snapshot:
        if self.batches and self.batches[-1].warming and not batch.warming:
            self.batches, self.traces = [], {}
        self.batches.append(batch)
        model, view, chains = self.model, self.problem.view, len(batch.positions)
        names, spacing = model.anatomy.bone_names, view.image.spacing
        points = self.problem.target.outlines(np.concatenate(batch.positions.swapaxes(0, 1)))
        traces = model.template.list_traces(self.problem.visible)
        outlines = {names[bone]: view.to_image(points[:, bone, shown]) for bone, shown, _ in traces}
        closed = {names[trace.bone]: trace.closed for trace in traces}
        side: Literal["left", "right"] = "left" if view.mirrored and model.template.knows_side else "right"
        readings = read_joints(model.anatomy, outlines, closed, appears_as=side, spacing=spacing)
        measured = {"/".join(key): scale_reading(reading, spacing) for key, reading in readings.items()}
        for key, (values, _) in (measured or self._locate_bones(outlines)).items():
            self.traces[key] = np.c_[
                self.traces.get(key, np.empty((chains, 0))), values.reshape(-1, chains).T
            ]
        unknown = dict.fromkeys(self.traces, np.nan)
        snapshot = Snapshot(
            {name: each[-SHOWN:] for name, each in outlines.items()},
            closed,
            dict(self.traces),
            dict.fromkeys(self.traces, "px") | {key: unit for key, (_, unit) in measured.items()},
            *((unknown, unknown) if batch.warming else diagnose(self.traces)),
            stage="Warming up" if batch.warming else "Sampling",
        )
        towards = min(snapshot.least_ess / LEAST_ESS, (MOST_RHAT - 1) / max(snapshot.worst_rhat - 1, 1e-9))
        return replace(snapshot, fraction=float(np.fmax(batch.done, np.minimum(towards, 1))))

    @staticmethod
    def _locate_bones(outlines: dict[str, np.ndarray]) -> dict[str, tuple[np.ndarray, str]]:
        """What must converge in an anatomy that has no joint: where each bone is, and how large."""
        traces: dict[str, tuple[np.ndarray, str]] = {}
        for name, points in outlines.items():
            row, column = points.mean(axis=1).T
            radius = np.sqrt(points.var(axis=1).sum(axis=1))
            traces |= {
                f"{name}/row": (row, "px"),
                f"{name}/column": (column, "px"),
                f"{name}/radius": (radius, "px"),
            }
        return traces

    @property
    def parameters(self) -> np.ndarray:
        """All chains' draws, as (draws, size)."""
        return np.concatenate(np.concatenate([batch.positions for batch in self.batches], axis=1))

    @property
    def best(self) -> np.ndarray:
        """The most probable draw."""
        batch = max(self.batches, key=lambda each: each.log_densities.max())
        return np.concatenate(batch.positions)[batch.log_densities.argmax()]


def _flag_convergence(snapshot: Snapshot, stopped: bool) -> list[Flag]:
    if snapshot.converged:
        return []
    figures = f" (R-hat {snapshot.worst_rhat:.3f}, ESS {snapshot.least_ess:.0f})"
    ending = "was stopped" if stopped else "used all its draws"
    details = {"ending": ending, "figures": figures if np.isfinite(snapshot.worst_rhat) else ""}
    return [Flag("not_converged", "review", "value", details)]


def sample_image(
    model: Model,
    image: Radiograph,
    preset: SamplePreset,
    seed: int,
    box: Box | None,
    prior: PriorChoice | None,
    evidence: EvidenceChoice | None,
    draws: int | None,
    on_draws: DrawsCallback | None,
    stop: Event | None,
    progress: ProgressCallback,
) -> Result:
    """The work of `Model.sample`."""
    check_choice("preset", preset, SamplePreset)
    prior, evidence = prior or PRESETS[preset][0], evidence or PRESETS[preset][1]
    check_choice("prior", prior, PriorChoice)
    check_choice("evidence", evidence, EvidenceChoice)
    if preset == "seise" and evidence != "bands":
        raise InputError(f"The preset 'seise' uses no network, so its evidence cannot be '{evidence}'.")
    if draws is not None and draws < 1:
        raise InputError(f"Sampling needs a positive number of draws, not {draws}.")
    usual = (prior, evidence) == PRESETS[preset]
    method = f"mcmc/{preset}" if usual else f"mcmc/{preset}+{prior}+{evidence}"

    progress(Progress("Finding the bones", 0.0))
    posed: list[tuple[InstanceFit | None, Problem]] = []
    if preset != "seise":
        posed += [
            (each, pose_near_fit(model, each, prior, evidence)) for each in model.find(image, box, seed)
        ]
    elif problem := pose_as_paper(model, place_coarsely(model, image, box, seed), prior):
        posed += [(None, problem)] * model.calibration.recognises(problem.detection)

    def tell(number: int, snapshot: Snapshot) -> None:
        fraction = (number + snapshot.fraction) / len(posed)
        progress(Progress(snapshot.stage, fraction))
        if on_draws is not None:
            on_draws(replace(snapshot, fraction=fraction))

    walk, instance_fits = walk_as_paper if preset == "seise" else walk_hamiltonian, []
    for number, (instance_fit, problem) in enumerate(posed):
        batches = walk(problem, seed) if draws is None else walk(problem, seed, draws)
        drawn, flags = _run_to_convergence(model, problem, batches, partial(tell, number), stop)
        flags += [Flag("uncalibrated", scope="value")] * (method not in model.calibration.variance_factors)
        instance_fit = instance_fit or find_without_network(model, problem, drawn, seed)
        instance_fits.append(replace(instance_fit, reported=drawn, flags=tuple(flags)))
    return model.report(image, instance_fits, method, whole=box is None)


def _run_to_convergence(
    model: Model,
    problem: Problem,
    batches: Iterator[Batch],
    tell: Callable[[Snapshot], None],
    stop: Event | None,
) -> tuple[Draws, list[Flag]]:
    """One instance's draws, and the doubts about them."""
    tally, fraction = Tally(model, problem), 0.0
    for batch in batches:
        snapshot = tally.add(batch)
        fraction = max(fraction, snapshot.fraction)
        tell(replace(snapshot, fraction=fraction))
        stopped = stop is not None and stop.is_set()
        if stopped or snapshot.converged:
            break
    target, modes = problem.target, (problem.mode, find_mode(problem.target, tally.best))
    problem = replace(problem, mode=max(modes, key=lambda mode: target(mode)[0]))
    return summarise_draws(model, problem, tally.parameters), _flag_convergence(snapshot, stopped)
