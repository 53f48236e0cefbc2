import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize

import napari_alssm as alssm
from napari_alssm.evidence.objectives import PotentialCost
from napari_alssm.fitting.fit import fit_along_normals
from napari_alssm.fitting.paper_fit import PaperCost, make_potentials
from napari_alssm.priors.pose import learn_pose_prior


@pytest.fixture(scope="module")
def instance_fit(tiny_model):
    return tiny_model.find(alssm.simulate_knee(100).image)[0]


@given(st.integers(1, 4), st.integers(0, 1000))
def test_a_pose_prior_learned_from_one_arrangement_gives_it_back(bones, seed):
    factors, shifts = np.random.default_rng(seed).normal(size=(2, 1, bones, 2)) @ [1, 1j]
    prior = learn_pose_prior(factors, shifts)
    assert prior.size == 4 * bones
    np.testing.assert_allclose(prior.place(np.zeros(prior.size))[:2], [factors[0], shifts[0]], atol=1e-9)


def test_the_priors_jacobian_agrees_with_finite_differences(tiny_model):
    prior = tiny_model.prior
    parameters = 0.5 * np.random.default_rng(0).normal(size=prior.size)
    expected = approx_fprime(parameters, lambda at: prior.points(at).ravel(), 1e-6)
    np.testing.assert_allclose(prior.linearise(parameters)[1].reshape(expected.shape), expected, atol=1e-3)


def test_the_posteriors_gradient_agrees_with_finite_differences(instance_fit):
    posterior = instance_fit.fit.posterior
    parameters = instance_fit.fit.parameters + 0.02 * np.random.default_rng(0).normal(
        size=posterior.prior.size
    )
    gradient = posterior.expand(parameters).gradient
    expected = approx_fprime(parameters, lambda at: posterior.expand(at).value, 1e-7)
    np.testing.assert_allclose(gradient, expected, atol=1e-4 * np.abs(gradient).max())


def test_the_fit_is_the_posteriors_mode(instance_fit):
    posterior, parameters = instance_fit.fit.posterior, instance_fit.fit.parameters

    def cost(at):
        near = posterior.expand(at)
        return -near.value, -near.gradient

    mode = minimize(
        cost, parameters, jac=True, hess=lambda at: posterior.expand(at).precision, method="trust-exact"
    ).x
    apart = np.sum(
        (posterior.prior.points(mode) - instance_fit.fit.points) * instance_fit.fit.normal_profiles, axis=-1
    )
    assert (
        np.abs(apart / instance_fit.draws.sd)[instance_fit.fit.posterior.evidence[0].weights > 0].max() < 0.1
    )


@pytest.mark.parametrize("objective", [17, 18, 19])
def test_the_papers_cost_has_the_right_gradient(tiny_model, instance_fit, objective):
    detection = instance_fit.detection
    potentials = make_potentials(detection, "unet", [None, None])
    costs = [PotentialCost(each, objective, np.full(220, 0.5), 1.3) for each in potentials]
    cost = PaperCost(detection.prior, [bone.gplvm for bone in tiny_model.bones], costs)
    parameters = detection.parameters + 0.1
    gradient = cost(parameters)[1]
    expected = approx_fprime(parameters, lambda at: cost(at)[0], 1e-7)
    np.testing.assert_allclose(gradient, expected, atol=1e-3 * np.abs(gradient).max())


@given(st.integers(0, 1000))
def test_the_outlines_do_not_depend_on_where_a_fit_starts(instance_fit, seed):
    fit = again = instance_fit.fit
    start = fit.parameters + np.random.default_rng(seed).normal(0, 0.5, len(fit.parameters))
    for _ in range(3):
        again = fit_along_normals(fit.posterior, start, again.points, fit.normal_profiles, fit.visible)
        start = again.parameters
    assert np.abs(again.points - fit.points)[fit.posterior.evidence[0].weights > 0].max() < 0.05
