"""Hamiltonian Monte Carlo for a log-density that is roughly standard normal."""

import math

import numpy as np

from napari_alssm.sampling.chains import LogDensity, State, decide, evaluate_at

ACCEPTANCE, CAUTIOUS_ACCEPTANCE = 0.8, 0.95
"""The rates that the step size adapts to. The second gives shorter steps, for a curved posterior."""
DURATIONS = 1.2, 2.4
"""A standard normal forgets its start after π / 2. A random duration also serves wider directions."""
MOST_LEAPS = 64
MOST_ENERGY_ERROR = 1000.0
"""A trajectory whose energy rises by more has diverged: it is unstable, or has left the support."""


class HamiltonianChain:
    """Leapfrog trajectories with a Metropolis test. The step size adapts by dual averaging."""

    def __init__(
        self, density: LogDensity, start: np.ndarray, rng: np.random.Generator, acceptance: float = ACCEPTANCE
    ) -> None:
        self.density, self.rng, self.state = density, rng, evaluate_at(density, start)
        self.step_size = self._trial_size = self._first_size = len(start) ** -0.25
        self._adaptations, self._shortfall = 0, 0.0
        self.acceptance, self.divergences = acceptance, 0

    def step(self, adapt: bool) -> State:
        duration = self.rng.uniform(*DURATIONS)
        size = (self._trial_size if adapt else self.step_size) * self.rng.uniform(0.7, 1.2)
        leaps = min(math.ceil(duration / size), MOST_LEAPS)
        proposal, log_ratio = self._leap(min(size, duration / leaps), leaps)
        accepted, probability = decide(log_ratio, self.rng)
        if accepted:
            self.state = proposal
        if adapt:
            self._adapt(probability)
        else:
            self.divergences += log_ratio == -math.inf
        return self.state

    def _leap(self, size: float, leaps: int) -> tuple[State, float]:
        """The trajectory's end, and the energy that it lost: −∞ if it diverged."""
        position, value, gradient = self.state
        momentum = self.rng.standard_normal(len(position))
        energy = momentum @ momentum / 2 - value
        move = size * momentum + size**2 / 2 * gradient
        for _ in range(leaps):
            position = position + move
            value, gradient = self.density(position)
            move += size**2 * gradient
            momentum = move / size - size / 2 * gradient
            lost = float(energy + value - momentum @ momentum / 2)
            if not lost > -MOST_ENERGY_ERROR:
                return self.state, -math.inf
        return State(position, value, gradient), lost

    def _adapt(self, probability: float) -> None:
        self._adaptations += 1
        self._shortfall += (self.acceptance - probability - self._shortfall) / (self._adaptations + 10)
        self._trial_size = self._first_size * math.exp(-10 * math.sqrt(self._adaptations) * self._shortfall)
        self.step_size *= (self._trial_size / self.step_size) ** (self._adaptations**-0.75)
