import gpytorch
import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime

from napari_alssm.training.gplvm import BayesianGplvm, train_gplvm


@pytest.fixture(scope="module")
def curved():
    """Forty points of a two-dimensional curved sheet in thirty dimensions."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(40, 2))
    return np.sin(latent @ rng.normal(0, 0.6, (2, 30)) + rng.uniform(0, 6, 30)) + rng.normal(
        0, 0.01, (40, 30)
    )


@pytest.fixture(scope="module")
def ard(curved):
    return train_gplvm(curved)


def test_the_linear_kernel_gives_pca():
    rng = np.random.default_rng(1)
    data = rng.normal(size=(50, 3)) * [3, 2, 1] @ rng.normal(size=(3, 20)) + rng.normal(0, 0.1, (50, 20))
    gplvm = train_gplvm(data, "linear", 3)
    scores, spread, axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    assert subspace_angles(gplvm.latent, scores[:, :3]).max() < 0.02
    pca = data.mean(axis=0) + scores[:, :3] * spread[:3] @ axes[:3]
    assert np.abs(gplvm.predict_mean(gplvm.latent) - pca).mean() < 0.02


def test_relevances_find_few_dimensions_that_reconstruct_better_than_pca(curved, ard):
    dimensions = len(ard.relevance)
    assert 2 <= dimensions <= 4
    assert (np.diff(ard.relevance) <= 0).all()
    spread = np.linalg.svd(curved - curved.mean(axis=0), compute_uv=False)
    assert np.sum((ard.predict_mean(ard.latent) - curved) ** 2) < 0.25 * np.sum(spread[dimensions:] ** 2)


def test_equation_6_agrees_with_an_exact_gaussian_process(ard):
    class Exact(gpytorch.models.ExactGP):
        def forward(self, points):
            return gpytorch.distributions.MultivariateNormal(
                torch.zeros(len(points)).double(), self.kernel(points)
            )

    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.Positive())
    exact = Exact(torch.tensor(ard.latent), torch.tensor(ard.data[:, 7] - ard.mean[7]), likelihood)
    exact.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=len(ard.relevance)))
    exact.double().eval()
    exact.kernel.base_kernel.lengthscale = torch.tensor(ard.relevance**-0.5)
    exact.kernel.outputscale, likelihood.noise = ard.signal, ard.noise
    points = np.random.default_rng(2).normal(size=(9, len(ard.relevance)))
    expected, (mean, variance) = exact(torch.tensor(points)), ard.predict(points)
    np.testing.assert_allclose(mean[:, 7] - ard.mean[7], expected.mean.detach(), atol=1e-5)
    np.testing.assert_allclose(variance, expected.variance.detach(), rtol=1e-3)


@pytest.mark.parametrize("kernel", ["ard", "linear"])
def test_derivatives_agree_with_finite_differences(curved, ard, kernel):
    gplvm = ard if kernel == "ard" else train_gplvm(curved, kernel, 3)
    point = np.linspace(-1, 1, len(gplvm.relevance))
    np.testing.assert_allclose(
        gplvm.mean_jacobian(point), approx_fprime(point, gplvm.predict_mean, 1e-6), atol=1e-4
    )
    slopes = approx_fprime(point, lambda at: gplvm.predict(at)[1], 1e-5)
    np.testing.assert_allclose(gplvm.variance_gradient(point), slopes, atol=2e-5, rtol=1e-2)


@pytest.mark.parametrize("kernel", ["ard", "linear"])
@torch.no_grad()
def test_kernel_expectations_agree_with_monte_carlo(curved, kernel):
    model = BayesianGplvm(curved[:8] - curved[:8].mean(axis=0), kernel, 3)
    model.log_variance.fill_(0.0)
    noise = torch.tensor(np.random.default_rng(3).normal(size=(20_000, 8, 3)))
    points = (model.latent + noise).flatten(0, 1)
    cross = model.kernel(points, model.inducing).to_dense()
    psi0, psi1, psi2 = model.expect_kernel()
    np.testing.assert_allclose(psi0, 8 * model.kernel(points, diag=True).mean(), rtol=0.02)
    np.testing.assert_allclose(psi1, cross.view(20_000, 8, -1).mean(dim=0), atol=0.02)
    np.testing.assert_allclose(psi2, cross.T @ cross / 20_000, atol=0.02 * psi2.max().item())
