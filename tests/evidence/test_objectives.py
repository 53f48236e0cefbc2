import numpy as np
import pytest
from scipy.integrate import dblquad

from napari_alssm.evidence.objectives import PotentialCost
from napari_alssm.evidence.potentials import hessian_potential, true_potential
from napari_alssm.geometry.distance import pixel_centres

POINTS = np.array([[14.3, 20.2], [9.1, 11.7], [19.6, 14.9]])


def ring(rows, columns):
    """The distance to a circle of radius 6 about (15, 15)."""
    return np.abs(np.hypot(rows - 15, columns - 15) - 6)


def marginal_by_quadrature(point, variance):
    def integrand(column, row):
        squared = (row - point[0]) ** 2 + (column - point[1]) ** 2
        return np.exp(-ring(row, column) - squared / (2 * variance)) / (2 * np.pi * variance)

    return dblquad(integrand, point[0] - 8, point[0] + 8, point[1] - 8, point[1] + 8, epsabs=1e-5)[0]


def test_objective_17_converges_to_the_integral_as_the_lattice_gets_finer():
    exact = -sum(np.log(marginal_by_quadrature(point, 2.0)) for point in POINTS)
    errors = []
    for fineness in (0.5, 1, 2, 4):
        side = int(30 * fineness) + 1
        potential = ring(*(pixel_centres((side, side)).T / fineness)).reshape(side, side)
        cost = PotentialCost(potential, 17, np.ones(3), gamma_squared=1.5 * fineness**2)
        errors.append(abs(cost(POINTS * fineness, 0.5 * fineness**2)[0] - exact))
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 0.002 * exact


@pytest.mark.parametrize(("objective", "expected"), [(18, 6 / 4.5), (19, 6 + 1.5)])
def test_objectives_18_and_19_on_a_constant_potential(objective, expected):
    assert PotentialCost(np.full((31, 31), 2.0), objective, np.ones(3), 2.0)(POINTS, 1.5)[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("objective", [17, 18, 19])
def test_derivatives_agree_with_finite_differences(objective):
    cost = PotentialCost(
        ring(*pixel_centres((31, 31)).T).reshape(31, 31), objective, np.array([1, 0.5, 2]), 1.0
    )
    value, by_points, by_variance = cost(POINTS, 0.7)
    step = 1e-6 * np.random.default_rng(0).normal(size=POINTS.shape)
    assert cost(POINTS + step, 0.7)[0] - value == pytest.approx(np.sum(by_points * step), rel=1e-3)
    assert cost(POINTS, 0.7 + 1e-6)[0] - value == pytest.approx(1e-6 * by_variance, rel=1e-3)


def test_potentials_of_a_disc_are_the_distance_to_its_rim():
    rows, columns = pixel_centres((31, 31)).T.reshape(2, 31, 31)
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    rim = 15 + 6 * np.column_stack([np.cos(angles), np.sin(angles)])
    np.testing.assert_allclose(true_potential(rim, True, (31, 31)), ring(rows, columns), atol=0.01)
    disc = 1.0 * (np.hypot(rows - 15, columns - 15) < 6)
    short = (ring(rows, columns) - hessian_potential(disc))[ring(rows, columns) > 3]
    np.testing.assert_allclose(short, 2.5, atol=0.51)  # the Hessian's edge is 5 pixels thick
