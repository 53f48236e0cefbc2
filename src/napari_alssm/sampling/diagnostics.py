"""Whether chains have converged: rank-normalised split R-hat, bulk effective sample size and divergences."""

from collections.abc import Mapping

import numpy as np

MOST_RHAT, LEAST_ESS = 1.01, 400
MOST_DIVERGENT = 0.01
"""The share of trajectories that may diverge, which is roughly the share of the posterior that they miss.

At `LEAST_ESS`, the 5% that lie beyond each end of an interval are themselves known only to about this much.
"""
FEWEST_DRAWS = 8


def diagnose(traces: Mapping[str, np.ndarray]) -> tuple[dict[str, float], dict[str, float]]:
    """The R-hat and ESS of each (chains, draws) trace; NaN for one that is short, or has no value but 0.

    A draw that lacks a measure ranks above all others, so chains must also agree on how often that happens.
    """
    from arviz_stats.base import array_stats  # half a second to import

    rhat, ess = dict.fromkeys(traces, np.nan), dict.fromkeys(traces, np.nan)
    for key, trace in traces.items():
        known = np.isfinite(trace)
        if trace.shape[1] >= FEWEST_DRAWS and trace[known].any():  # bone on bone reads 0 in every draw
            filled = np.where(known, trace, trace[known].max() + 1)
            with np.errstate(divide="ignore", invalid="ignore"):
                ratio = array_stats.rhat(filled, chain_axis=0, draw_axis=1)
                rhat[key] = float(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf))
                ess[key] = float(array_stats.ess(filled, chain_axis=0, draw_axis=1))
    return rhat, ess
