import numpy as np
import pytest
from scipy.optimize import approx_fprime

from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.mdl import CUT, DescriptionCost, describe, minimise_description


def trace(along, closed):
    angle = 2 * np.pi * along * (1 if closed else 0.7)
    radius = 1 + 0.15 * np.cos(3 * angle) + 0.05 * np.sin(5 * angle)
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def mispaced(closed, count=12):
    """One curve, its landmarks placed differently in each copy."""
    along = np.linspace(0, 1, 110, endpoint=not closed)
    waves = np.sin(2 * np.pi * np.outer([1, 2], along))
    slips = np.random.default_rng(0).uniform(-0.008, 0.008, (count, 2)) @ waves
    return np.array([trace(along + slip, closed) for slip in slips])


@pytest.mark.parametrize(("sd", "cost"), [(CUT / 2, 0.25), (CUT, 1), (10 * CUT, 1 + np.log(100))])
def test_one_mode_costs_what_the_formula_says(sd, cost):
    features = sd * np.array([1.0, -1, 1, -1])[:, None, None] * np.ones((1, 20, 1))
    assert describe(features)[0] == pytest.approx(cost)


@pytest.mark.parametrize("closed", [True, False])
def test_the_gradient_matches_finite_differences(closed):
    cost = DescriptionCost(mispaced(closed, 4), closed)
    shifts = np.random.default_rng(1).uniform(-0.2, 0.2, 4 * len(cost.hats))
    assert cost(shifts)[1] == pytest.approx(approx_fprime(shifts, lambda x: cost(x)[0], 1e-7), abs=0.01)


@pytest.mark.parametrize("closed", [True, False])
def test_landmarks_slide_to_the_same_places_on_their_curve(closed):
    shapes = mispaced(closed)
    slid = minimise_description(shapes, closed)
    assert slid.std(axis=0).mean() < 0.2 * shapes.std(axis=0).mean()
    assert np.abs(slid.mean(axis=0) - shapes.mean(axis=0)).max() < 0.02
    nearest = find_nearest(slid[0], trace(np.linspace(0, 1, 3000), closed), False)
    assert np.abs(nearest.distance).max() < 0.003
    assert np.all(np.diff(nearest.position[1:-1]) > 0)
