"""Sampling an image's posterior until every measure has converged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from napari_alssm.fitting.draws import Draws
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.measure.joints import read_joints, scale_reading
from napari_alssm.quality.flags import Flag
from napari_alssm.sampling.chains import CHAINS, Batch, Chain, Schedule, run_chains
from napari_alssm.sampling.diagnostics import LEAST_ESS, MOST_RHAT, diagnose
from napari_alssm.sampling.hmc import ACCEPTANCE, CAUTIOUS_ACCEPTANCE, HamiltonianChain
from napari_alssm.sampling.problems import (
    ModelParts,
    Problem,
    Start,
    pose_as_paper,
    pose_near_fit,
    summarise_draws,
)
from napari_alssm.sampling.random_walk import Block, BlockChain, split_by_variance
from napari_alssm.sampling.settings import SamplerSettings
from napari_alssm.sampling.snapshot import Observer, Snapshot
from napari_alssm.sampling.target import Target
from napari_alssm.sampling.whitening import find_mode, whiten

WARM_UP, MOST_DRAWS = 100, 5000
PAPER_SWEEPS = 2000
SHAPE_BLOCKS = 8
SHOWN = 20


def walk_hamiltonian(problem: Problem, seed: int, draws: int = MOST_DRAWS) -> Iterator[Batch]:
    """Batches of parameters from gradient-based chains, which start at draws of the Laplace approximation."""
    whitened = whiten(problem.target, problem.mode)
    acceptance = CAUTIOUS_ACCEPTANCE if len(whitened.ridge.pivots) else ACCEPTANCE
    chains: list[Chain] = [
        HamiltonianChain(whitened, rng.standard_normal(problem.target.size), rng, acceptance)
        for rng in np.random.default_rng(seed).spawn(CHAINS)
    ]
    for batch in run_chains(chains, Schedule(WARM_UP, draws, batch=100)):
        yield batch._replace(positions=whitened.parameters(batch.positions))


def _list_blocks(target: Target) -> list[Block]:
    """The pose one parameter at a time, shapes in blocks, and brightness with contrast by Langevin steps."""
    sds = np.r_[2 / target.prior.pose.sd[:2], np.full(target.prior.pose.size - 2, 0.2)]
    blocks = [Block(slice(index, index + 1), sd) for index, sd in enumerate(sds)]
    for shape, block in zip(target.prior.shapes, target.prior.blocks, strict=True):
        variances = np.sum(shape.jacobian(np.zeros(shape.size)) ** 2, axis=(0, 1))
        blocks += [Block(where, 0.5) for where in split_by_variance(variances, SHAPE_BLOCKS, block.start)]
    if target.size > target.prior.size:
        blocks.append(Block(slice(target.prior.size, target.size), 0.1, langevin=True))
    return blocks


def walk_as_paper(problem: Problem, seed: int, draws: int = PAPER_SWEEPS) -> Iterator[Batch]:
    """Batches of parameters from the paper's sampler. `draws` includes the tenth that is burn-in."""
    blocks = _list_blocks(problem.target)
    chains = [
        BlockChain(problem.target, problem.mode, rng, blocks)
        for rng in np.random.default_rng(seed).spawn(CHAINS)
    ]
    return run_chains(chains, Schedule(draws // 10, draws - draws // 10, batch=50, thin=2))


@dataclass(eq=False)
class Tally:
    """The draws of a run so far, with their measures. The warm-up's are dropped when it ends.

    Draws are shown and measured `widen` times as far from the mode, so that they spread as the result will.
    """

    model: ModelParts
    problem: Problem
    widen: float = 1.0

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
        points += (self.widen - 1) * (points - self.problem.target.outlines(self.problem.mode))
        traces = model.template.list_traces(self.problem.visible)
        outlines = {names[bone]: view.to_image(points[:, bone, shown]) for bone, shown, _ in traces}
        closed = {names[trace.bone]: trace.closed for trace in traces}
        side: Literal["left", "right"] = "left" if view.mirrored and model.template.knows_side else "right"
        readings = read_joints(model.anatomy, outlines, closed, appears_as=side, spacing=spacing)
        scaled = {"/".join(key): scale_reading(reading, spacing) for key, reading in readings.items()}
        measured = {key: (reading.signed, unit) for key, (reading, unit) in scaled.items()}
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
            divergences=batch.divergences,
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
    figures = [f"R-hat {snapshot.worst_rhat:.3f}", f"ESS {snapshot.least_ess:.0f}"]
    figures = figures if np.isfinite(snapshot.worst_rhat) else []
    if snapshot.divergences:
        figures.append(
            f"{snapshot.divergences} {'divergence' if snapshot.divergences == 1 else 'divergences'}"
        )
    details = {
        "ending": "gave up" if snapshot.mixed else "was stopped" if stopped else "used all its draws",
        "figures": f" ({', '.join(figures)})" if figures else "",
        "divergences": snapshot.divergences,
    }
    return [Flag("not_converged", "review", "value", details)]


def sample_near_fits(
    parts: Mapping[str, ModelParts],
    fits: Sequence[InstanceFit],
    settings: SamplerSettings,
    observer: Observer,
) -> list[InstanceFit]:
    """Each fit, reporting draws from the posterior that the settings ask for; `parts` is `Model.parts`."""
    sampled = []
    for number, fit in enumerate(fits):
        model = parts[fit.detection.variant]
        if "implant" in fit.detection.conditions:
            sampled.append(fit)
            continue
        if settings.as_paper:
            problem = pose_as_paper(model, Start.from_fit(fit), settings.prior)
        else:
            problem = pose_near_fit(model, fit, settings.prior, settings.evidence)
        if settings.sampler == "random_walk":
            batches = walk_as_paper(problem, settings.seed, settings.draws or PAPER_SWEEPS)
        else:
            batches = walk_hamiltonian(problem, settings.seed, settings.draws or MOST_DRAWS)
        tally = Tally(model, problem, model.calibration.widen(fit.detection, settings.method))
        draws, flags = _run_to_convergence(tally, batches, settings, observer, number, len(fits))
        sampled.append(replace(fit, reported=draws, flags=flags))
    return sampled


def _run_to_convergence(
    tally: Tally,
    batches: Iterator[Batch],
    settings: SamplerSettings,
    observer: Observer,
    number: int,
    count: int,
) -> tuple[Draws, tuple[Flag, ...]]:
    """The draws of instance `number` among an image's `count`, and the doubts about them."""
    model, problem, fraction = tally.model, tally.problem, 0.0
    for batch in batches:
        snapshot = tally.add(batch)
        fraction = max(fraction, snapshot.fraction)
        observer.tell(snapshot, (number + fraction) / count)
        if observer.stopped or snapshot.mixed:
            break
    flags = _flag_convergence(snapshot, observer.stopped)
    if settings.method not in model.calibration.variance_factors:
        flags.append(Flag("uncalibrated", scope="value"))
    target, modes = problem.target, (problem.mode, find_mode(problem.target, tally.best))
    problem = replace(problem, mode=max(modes, key=lambda mode: target(mode)[0]))
    return summarise_draws(model, problem, tally.parameters), tuple(flags)
