"""Muon (Jordan et al. 2024): momentum whose steps are orthogonalised.

With it the U-net reaches in a quarter of the steps what it reaches with AdamW. torch's own takes only
matrices, and computes in bfloat16 even on processors that have to emulate it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MANY_FILTERS, TURNS = 128, 3
"""A large layer is slow to orthogonalise, so it moves only at every third step, and then further."""


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring a wide matrix's singular values near 1, by a quintic Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


class Muon:
    """Steps each convolution's filters by a share of the length they had at the start."""

    def __init__(self, filters: Iterable[Tensor], rate: float, precision: torch.dtype) -> None:
        self._filters = list(filters)
        self._momenta = [torch.zeros_like(weight) for weight in self._filters]
        self._rates = [rate * weight.norm().item() / len(weight) ** 0.5 for weight in self._filters]
        self._precision, self._steps = precision, 0

    @torch.no_grad()
    def step(self, share: float) -> None:
        """Move at `share` of the full rate."""
        self._steps += 1
        layers = zip(self._filters, self._momenta, self._rates, strict=True)
        for turn, (weight, momentum, rate) in enumerate(layers, start=self._steps):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 0.1)
            turns = TURNS if len(weight) >= MANY_FILTERS else 1
            if turn % turns:
                continue
            ahead = weight.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)  # the order in memory
            direction = orthogonalise(ahead.flatten(1).to(self._precision)).view(ahead.shape)
            weight.add_(direction.permute(0, 3, 1, 2), alpha=-rate * share * turns**0.5)
