"""What a sampler has drawn so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Event

import numpy as np

from napari_alssm.progress import Progress, ProgressCallback
from napari_alssm.sampling.diagnostics import LEAST_ESS, MOST_DIVERGENT, MOST_RHAT


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The state of a run. Nothing in it is calibrated.

    Attributes
    ----------
    outlines
        For each bone, the newest draws as (K, N, 2) image pixels.
    traces
        For each `"<joint>/<measure>"`, its (chains, draws) values in `units`, NaN where a draw lacks it. They
        start afresh when the warm-up ends.
    rhat, ess
        Of each trace; NaN during the warm-up.
    divergences
        The Hamiltonian trajectories that have diverged since the warm-up, in all chains.
    fraction
        An estimate of the share of the run that is done.
    """

    outlines: dict[str, np.ndarray]
    closed: dict[str, bool]
    traces: dict[str, np.ndarray]
    units: dict[str, str]
    rhat: dict[str, float]
    ess: dict[str, float]
    stage: str
    divergences: int = 0
    fraction: float = 0.0

    @property
    def worst_rhat(self) -> float:
        return float(np.fmax.reduce([np.nan, *self.rhat.values()]))

    @property
    def least_ess(self) -> float:
        return float(np.fmin.reduce([np.nan, *self.ess.values()]))

    @property
    def diverges(self) -> bool:
        """Whether so many trajectories diverged that the draws may miss a part of the posterior."""
        draws = max((trace.size for trace in self.traces.values()), default=0)
        return self.divergences > MOST_DIVERGENT * draws

    @property
    def mixed(self) -> bool:
        """Whether the chains agree and have drawn enough. More draws do not mend divergences."""
        return self.worst_rhat <= MOST_RHAT and self.least_ess >= LEAST_ESS

    @property
    def converged(self) -> bool:
        return self.mixed and not self.diverges


DrawsCallback = Callable[[Snapshot], None]
"""Called from the thread that called `sample`. An exception raised in it cancels the run."""


@dataclass(frozen=True)
class Observer:
    """Whoever follows a run, and may `stop` it."""

    progress: ProgressCallback
    on_draws: DrawsCallback | None
    stop: Event | None

    @property
    def stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()

    def tell(self, snapshot: Snapshot, fraction: float) -> None:
        """Pass on a snapshot, with the `fraction` of the whole image's run that is done."""
        self.progress(Progress(snapshot.stage, fraction))
        if self.on_draws is not None:
            self.on_draws(replace(snapshot, fraction=fraction))
