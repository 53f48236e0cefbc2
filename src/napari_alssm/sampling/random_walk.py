"""The knee paper's sampler (§2.4): Metropolis-Hastings in blocks, by random walk or by Langevin steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_alssm.sampling.chains import LogDensity, State, decide, evaluate_at


@dataclass(frozen=True)
class Block:
    """Parameters that move together, with their proposal's sd before any adaptation."""

    where: slice
    sd: float
    langevin: bool = False

    @property
    def acceptance(self) -> float:
        """The rate at which such a move mixes best."""
        return 0.57 if self.langevin else 0.44 if self.where.stop - self.where.start == 1 else 0.25


def split_by_variance(variances: np.ndarray, count: int, first: int = 0) -> list[slice]:
    """At most `count` runs of modes with about equal variance; the modes' parameters begin at `first`."""
    shares = (np.cumsum(variances) - variances / 2) / variances.sum()
    _, starts, sizes = np.unique(np.floor(count * shares), return_index=True, return_counts=True)
    return [
        slice(first + int(start), first + int(start + size))
        for start, size in zip(starts, sizes, strict=True)
    ]


class BlockChain:
    """A step is one sweep through the blocks. Their proposals' sd adapt during the burn-in only."""

    divergences = 0  # it follows no trajectory

    def __init__(
        self, density: LogDensity, start: np.ndarray, rng: np.random.Generator, blocks: Sequence[Block]
    ) -> None:
        self.density, self.rng, self.blocks = density, rng, blocks
        self.state, self.sds, self._adaptations = evaluate_at(density, start), [each.sd for each in blocks], 0

    def step(self, adapt: bool) -> State:
        self._adaptations += adapt
        noise = self.rng.standard_normal(len(self.state.position))
        for index, block in enumerate(self.blocks):
            probability = self._move(block, self.sds[index], noise[block.where])
            if adapt:
                self.sds[index] *= np.exp((probability - block.acceptance) / np.sqrt(self._adaptations))
        return self.state

    def _move(self, block: Block, sd: float, noise: np.ndarray) -> float:
        state, position = self.state, self.state.position.copy()
        drift = sd / 2 * state.gradient[block.where] if block.langevin else 0.0
        position[block.where] += sd * (noise + drift)
        proposal = evaluate_at(self.density, position)
        log_ratio = proposal.log_density - state.log_density
        if block.langevin:
            back = noise + drift + sd / 2 * proposal.gradient[block.where]
            log_ratio += (noise @ noise - back @ back) / 2
        accepted, probability = decide(log_ratio, self.rng)
        if accepted:
            self.state = proposal
        return probability
