"""Training a Bayesian GPLVM on GPyTorch's kernels, by the collapsed bound of Titsias and Lawrence (2010)."""

import gpytorch
import numpy as np
import torch
from torch import Tensor

from napari_alssm.priors.gplvm import Gplvm, Kernel

MOST_DIMENSIONS = 10
INDUCING_POINTS = 30
LEAST_RELEVANCE = 0.02
"""A dimension is kept if it has at least this share of the first one's relevance."""


class BayesianGplvm(gpytorch.Module):
    """A Gaussian over each latent point, started from PCA; the inducing values are integrated out."""

    def __init__(self, data: np.ndarray, kernel: Kernel, dimensions: int) -> None:
        super().__init__()
        scores, spread, _ = np.linalg.svd(data, full_matrices=False)
        self.outputs = data.shape[1]
        self.data = torch.tensor(scores * spread)  # the bound sees the data only through Z Zᵀ
        self.is_linear = kernel == "linear"
        start = self.data[:, :dimensions] / (self.data[:, :dimensions].std(dim=0) + 1e-9)
        self.latent = torch.nn.Parameter(start.clone())
        self.log_variance = torch.nn.Parameter(torch.full_like(start, -3.0))
        chosen = np.linspace(0, len(data) - 1, min(len(data), INDUCING_POINTS)).astype(int)
        self.inducing = torch.nn.Parameter(
            torch.eye(dimensions).double() if self.is_linear else start[chosen]
        )
        share = torch.tensor(spread[:dimensions] ** 2 / np.sum(spread**2) + 1e-6)
        if self.is_linear:
            self.kernel = gpytorch.kernels.LinearKernel(ard_num_dims=dimensions).double()
            self.kernel.variance = share
        else:
            ard = gpytorch.kernels.RBFKernel(ard_num_dims=dimensions)
            self.kernel = gpytorch.kernels.ScaleKernel(ard).double()
            ard.lengthscale, self.kernel.outputscale = 2 / share.sqrt(), 4.0
        floor = gpytorch.constraints.GreaterThan(1e-3)
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=floor).double()
        self.likelihood.noise = 0.1

    @property
    def relevance(self) -> Tensor:
        return (self.kernel.variance if self.is_linear else self.kernel.base_kernel.lengthscale**-2).ravel()

    @property
    def signal(self) -> Tensor:
        return torch.tensor(1.0) if self.is_linear else self.kernel.outputscale

    def expect_kernel(self) -> tuple[Tensor, Tensor, Tensor]:
        """ψ₀, Ψ₁ and Ψ₂: the kernel's trace, cross-covariance and its square, averaged over the latents."""
        alpha, mean, variance, inducing = self.relevance, self.latent, self.log_variance.exp(), self.inducing
        if self.is_linear:
            scaled, moment = inducing * alpha, mean.T @ mean + variance.sum(dim=0).diag()
            return moment.diag() @ alpha, mean @ scaled.T, scaled @ moment @ scaled.T

        def blur(centres: Tensor, power: int) -> Tensor:
            variance_factors = 1 + power * alpha * variance
            rate = power * alpha / variance_factors
            own = (rate * mean**2 + variance_factors.log()).sum(dim=1, keepdim=True)
            return torch.exp((rate * mean) @ centres.T - (own + rate @ (centres**2).T) / 2)

        apart = torch.exp(-((inducing[:, None] - inducing) ** 2) @ alpha / 4)
        midway = blur(((inducing[:, None] + inducing) / 2).flatten(0, 1), 2).sum(dim=0).view_as(apart)
        return len(mean) * self.signal, self.signal * blur(inducing, 1), self.signal**2 * apart * midway

    def bound(self) -> Tensor:
        """The lower bound on the log marginal likelihood, without its constant."""
        psi0, psi1, psi2 = self.expect_kernel()
        noise, identity = self.likelihood.noise[0], torch.eye(len(self.inducing))
        root = torch.linalg.cholesky(self.kernel(self.inducing).to_dense() + 1e-5 * self.signal * identity)
        whiten = torch.linalg.solve_triangular(root, identity.double(), upper=False)
        explained = whiten @ psi2 @ whiten.T / noise
        inner = torch.linalg.cholesky(identity + explained)
        fitted = torch.linalg.solve_triangular(inner, whiten @ psi1.T @ self.data, upper=False) / noise
        volume = (
            len(self.data) * noise.log() + 2 * inner.diag().log().sum() + psi0 / noise - explained.trace()
        )
        misfit = self.data.square().sum() / noise - fitted.square().sum()
        divergence = (self.latent**2 + self.log_variance.exp() - self.log_variance - 1).sum()
        return -(self.outputs * volume + misfit + divergence) / 2


def train_gplvm(data: np.ndarray, kernel: Kernel = "ard", dimensions: int | None = None) -> Gplvm:
    """Learn a GPLVM of (N, P) flattened shapes. Without `dimensions`, Q is chosen from the relevances."""
    centred = data - data.mean(axis=0)
    scale = max(float(centred.std()), 1e-9)
    most = dimensions or min(MOST_DIMENSIONS, max(len(data) // 3, 2))
    model = BayesianGplvm(centred / scale, kernel, min(most, len(data) - 1))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(300):
        optimiser.zero_grad()
        (-model.bound()).backward()
        optimiser.step()

    latent = model.latent.detach().numpy()
    spread = np.sqrt(np.mean(latent**2, axis=0)) + 1e-9
    relevance = model.relevance.detach().numpy() * spread**2
    order = np.argsort(-relevance)
    kept = order[: dimensions or max(np.sum(relevance >= LEAST_RELEVANCE * relevance.max()), 2)]
    signal, noise = model.signal.item() * scale**2, model.likelihood.noise.item() * scale**2
    return Gplvm(kernel, (latent / spread)[:, kept], data, relevance[kept], signal, noise)
