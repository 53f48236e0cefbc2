"""Both samplers on posteriors that are known exactly."""

import os
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from napari_alssm.sampling.chains import Schedule, run_chains
from napari_alssm.sampling.diagnostics import diagnose
from napari_alssm.sampling.hmc import HamiltonianChain
from napari_alssm.sampling.random_walk import Block, BlockChain, split_by_variance
from napari_alssm.sampling.snapshot import Snapshot

COVARIANCE = np.array([[1.0, 0.6, 0.0], [0.6, 2.0, -0.4], [0.0, -0.4, 0.5]])
MEAN, PRECISION = np.array([1.0, -2.0, 0.5]), np.linalg.inv(COVARIANCE)


def gaussian(position):
    pull = PRECISION @ (MEAN - position)
    return pull @ (position - MEAN) / 2, pull


def banana(position):
    """x is standard normal, y is normal about x² / 2, and z is standard normal but positive."""
    x, y, z = position
    ridge = y - x**2 / 2
    return -(x**2 + ridge**2 + z**2) / 2 if z > 0 else -np.inf, np.array([x * ridge - x, -ridge, -z])


def walk(density, start, rng):
    return BlockChain(density, start, rng, [Block(slice(0, 1), 5.0), Block(slice(1, 3), 0.01)])


def walk_by_langevin(density, start, rng):
    return BlockChain(density, start, rng, [Block(slice(0, 2), 0.1, langevin=True), Block(slice(2, 3), 1.0)])


def sample(kind, density, draws):
    chains = [kind(density, np.ones(3), rng) for rng in np.random.default_rng(0).spawn(4)]
    batches = run_chains(chains, Schedule(warm_up=200, draws=draws, batch=1000))
    return np.concatenate([batch.positions for batch in batches if not batch.warming], axis=1)


SAMPLERS = pytest.mark.parametrize(
    ("kind", "draws"), [(HamiltonianChain, 1500), (walk, 8000), (walk_by_langevin, 6000)]
)


@SAMPLERS
def test_a_correlated_gaussian_is_recovered(kind, draws):
    positions = sample(kind, gaussian, draws).reshape(-1, 3)
    assert positions.mean(axis=0) == pytest.approx(MEAN, abs=0.08)
    assert np.cov(positions.T) == pytest.approx(COVARIANCE, rel=0.08, abs=0.05)


@SAMPLERS
def test_a_curved_and_bounded_posterior_is_recovered(kind, draws):
    x, y, z = sample(kind, banana, draws).reshape(-1, 3).T
    for values, law in ((x, stats.norm), (y - x**2 / 2, stats.norm), (z, stats.halfnorm)):
        assert stats.kstest(values, law.cdf).statistic < 0.04


def funnel(position):
    """Neal's funnel: v is normal with an sd of 3, and the others are normal with a variance of exp(v)."""
    v, rest = position[0], position[1:]
    precision = np.exp(min(-v, 300))
    square = precision * rest @ rest
    return -(v**2 / 9 + square + len(rest) * v) / 2, np.r_[
        (square - len(rest)) / 2 - v / 9, -precision * rest
    ]


def summarise_run(density, draws):
    chains = [HamiltonianChain(density, np.ones(3), rng) for rng in np.random.default_rng(0).spawn(4)]
    warm_up, batch = run_chains(chains, Schedule(warm_up=200, draws=draws, batch=draws))
    assert warm_up.divergences == 0
    traces = {"v": batch.positions[..., 0]}
    return Snapshot({}, {}, traces, {}, *diagnose(traces), "Sampling", batch.divergences)


def test_a_gaussian_has_no_divergences():
    snapshot = summarise_run(gaussian, 1000)
    assert (snapshot.divergences, snapshot.converged) == (0, True)


def test_a_funnel_whose_neck_is_missed_has_not_converged_even_if_the_chains_agree():
    snapshot = summarise_run(funnel, 1000)
    assert np.mean(snapshot.traces["v"] < -4) < stats.norm.cdf(-4 / 3) / 2
    agreeing = replace(snapshot, rhat={"v": 1.0}, ess={"v": 4000})
    assert agreeing.mixed
    assert not agreeing.converged
    assert replace(agreeing, divergences=1).converged


def test_draws_do_not_depend_on_the_number_of_cores(monkeypatch):
    runs = []
    for cores in (1, 4):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        runs.append(sample(HamiltonianChain, gaussian, 50))
    assert np.array_equal(*runs)


def test_blocks_hold_about_equal_variance():
    blocks = split_by_variance(np.array([4.0, 2, 2, 1, 1, 1, 1]), 3, first=8)
    assert blocks == [slice(8, 9), slice(9, 11), slice(11, 15)]


def test_diagnostics_match_an_autoregression_and_notice_disagreement():
    noise = np.random.default_rng(0).standard_normal((4, 5000))
    linked = noise.copy()
    for index in range(1, 5000):
        linked[:, index] += 0.8 * linked[:, index - 1]
    traces = {
        "linked": linked,
        "apart": noise + np.arange(4)[:, None],
        "sometimes": np.where(noise > 1, np.nan, noise),
        "one chain lacks it": np.vstack([noise[:3], np.full(5000, np.nan)]),
        "never": noise * np.nan,
        "stuck": np.ones((4, 100)),
    }
    rhat, ess = diagnose(traces)
    assert ess["linked"] == pytest.approx(20000 * 0.2 / 1.8, rel=0.15)
    assert {key for key, value in rhat.items() if value <= 1.01} == {"linked", "sometimes"}
    assert {key for key, value in rhat.items() if np.isnan(value)} == {"never"}
