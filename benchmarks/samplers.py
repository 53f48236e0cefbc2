"""Effective samples a second on one knee's posterior: `python benchmarks/samplers.py MODEL IMAGE`.

Needs `pip install emcee pyro-ppl`. Every sampler calls the same compiled log-density, and is judged by its
worst parameter's bulk ESS over its own time, warm-up included. The peers run twice: on the model's
parameters, and on the density whitened by the Laplace covariance, which is part of the default sampler's
method. Times are CPU time, so that using one core or all favours nobody.
"""

import time
from collections.abc import Callable
from pathlib import Path

import emcee
import numpy as np
import pyro
import torch
import typer
from arviz_stats.base import array_stats
from pyro.infer import MCMC, NUTS

import napari_alssm as alssm
from napari_alssm.model.presets import PRESETS
from napari_alssm.sampling.chains import LogDensity
from napari_alssm.sampling.problems import pose_near_fit
from napari_alssm.sampling.run import walk_hamiltonian
from napari_alssm.sampling.whitening import whiten
from napari_alssm.threads import single_threaded_blas


def run_emcee(density: LogDensity, starts: np.ndarray, steps: int) -> np.ndarray:
    """(walkers, draws, size) positions; a tenth is warm-up."""
    sampler = emcee.EnsembleSampler(*starts.shape, lambda position: density(position)[0])
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(starts, steps // 20, thin_by=20)
    return sampler.get_chain(discard=steps // 200).swapaxes(0, 1)


def run_pyro(density: LogDensity, start: np.ndarray, warm_up: int, draws: int) -> np.ndarray:
    """(1, draws, size) positions of NUTS with its default settings."""

    class Potential(torch.autograd.Function):
        @staticmethod
        def forward(context, position):
            value, context.gradient = density(position.detach().numpy().copy())
            return torch.tensor(-value, dtype=torch.float64)

        @staticmethod
        def backward(context, outer):
            return -outer * torch.from_numpy(context.gradient)

    pyro.set_rng_seed(0)
    kernel = NUTS(potential_fn=lambda parameters: Potential.apply(parameters["z"]))
    run = MCMC(kernel, draws, warm_up, initial_params={"z": torch.from_numpy(start)}, disable_progbar=True)
    run.run()
    return run.get_samples(group_by_chain=True)["z"].numpy()


def rate(label: str, sample: Callable[[], np.ndarray], ours: float | None = None) -> float:
    began = time.process_time()
    draws = sample()
    seconds = time.process_time() - began
    ess = array_stats.ess(draws, chain_axis=0, draw_axis=1).min()
    ratio = f"{ours * seconds / ess:8.0f} times slower" if ours else ""
    print(f"{label:<22}{seconds:7.1f} s{ess:8.0f} ESS{ess / seconds:9.1f} a second{ratio}", flush=True)
    return ess / seconds


@single_threaded_blas
def main(model: Path, image: Path, steps: int = 3000, draws: int = 150) -> None:
    loaded = alssm.load_model(model)
    problem = pose_near_fit(loaded, loaded.find(alssm.read_radiograph(image))[0], *PRESETS["default"])
    target, whitened = problem.target, whiten(problem.target, problem.mode)
    torch.set_num_threads(1)
    starts = np.random.default_rng(0).standard_normal((2 * target.size + 2, target.size))
    whitened(starts[0])
    print(f"{target.size} parameters")

    def run_ours() -> np.ndarray:
        batches = walk_hamiltonian(problem, seed=0, draws=1000)
        return np.concatenate([batch.positions for batch in batches if not batch.warming], axis=1)

    ours = rate("default", run_ours)
    rate("emcee", lambda: run_emcee(target, whitened.parameters(starts), steps), ours)
    rate("emcee, whitened", lambda: whitened.parameters(run_emcee(whitened, starts, steps)), ours)
    rate("Pyro NUTS", lambda: run_pyro(target, problem.mode, draws, draws), ours)
    rate(
        "Pyro NUTS, whitened",
        lambda: whitened.parameters(run_pyro(whitened, starts[0], draws, 4 * draws)),
        ours,
    )


if __name__ == "__main__":
    typer.run(main)
