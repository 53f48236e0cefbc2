"""What the samplers have in common, and running their chains side by side."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A position's log-density, up to a constant, and its gradient: all that a sampler knows of its target."""

CHAINS = 4


class State(NamedTuple):
    position: np.ndarray
    log_density: float
    gradient: np.ndarray


def evaluate_at(density: LogDensity, position: np.ndarray) -> State:
    return State(position, *density(position))


def decide(log_ratio: float, rng: np.random.Generator) -> tuple[bool, float]:
    """Metropolis's verdict on a proposal, and its probability. A ratio that is not a number is refused."""
    probability = 1.0 if log_ratio >= 0 else float(np.exp(log_ratio)) if log_ratio < 0 else 0.0
    return rng.random() < probability, probability


class Chain(Protocol):
    divergences: int
    """How many of its steps without `adapt` have diverged."""

    def step(self, adapt: bool) -> State:
        """One transition. With `adapt` it also tunes itself, so the state is not a draw of the target."""


@dataclass(frozen=True)
class Schedule:
    """Each chain's steps: the `warm_up` that is discarded, then at most `draws`, `batch` at a time.

    Of the draws, every `thin`-th is kept.
    """

    warm_up: int
    draws: int
    batch: int
    thin: int = 1


class Batch(NamedTuple):
    """(chains, draws, size) positions, their log-densities, and the share of the schedule that is done.

    `divergences` counts those of all chains since the warm-up ended.
    """

    positions: np.ndarray
    log_densities: np.ndarray
    warming: bool
    done: float
    divergences: int


def advance(chain: Chain, steps: int, adapt: bool, thin: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The positions and log-densities of a chain's next `steps`, thinned."""
    states = [chain.step(adapt) for _ in range(steps)][::thin]
    return np.array([state.position for state in states]), np.array([state.log_density for state in states])


def run_chains(chains: Sequence[Chain], schedule: Schedule) -> Iterator[Batch]:
    """Advance the chains on all cores. Each has its own generator, so the cores' number changes nothing."""
    done, total = 0, schedule.warm_up + schedule.draws
    with ThreadPoolExecutor(min(len(chains), os.cpu_count() or 1)) as pool:
        while done < total:
            warming = done < schedule.warm_up
            steps = min(schedule.batch, (schedule.warm_up if warming else total) - done)
            jobs = [pool.submit(advance, chain, steps, warming, schedule.thin) for chain in chains]
            positions, log_densities = zip(*(job.result() for job in jobs), strict=True)
            done += steps
            divergences = sum(chain.divergences for chain in chains)
            yield Batch(np.array(positions), np.array(log_densities), warming, done / total, divergences)
