"""How well measurements agree with those of the labels."""

from statistics import NormalDist

import numpy as np

LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
"""The nominal levels at which coverage is reported."""
_REACHES = np.array([NormalDist().inv_cdf((1 + level) / 2) for level in LEVELS])


def find_coverage(errors: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """The share of (N,) errors inside the central normal interval of each of `LEVELS`. No sd, no cover."""
    return np.mean(np.abs(errors)[:, None] < sd[:, None] * _REACHES, axis=0)


def intraclass_correlation(ratings: np.ndarray) -> float:
    """ICC(2,1) of (subjects, raters) values: two-way random effects, absolute agreement, single measures."""
    subjects, raters = ratings.shape
    if subjects < 2:
        return np.nan
    centred = ratings - ratings.mean()
    by_subject, by_rater = centred.mean(axis=1, keepdims=True), centred.mean(axis=0)
    between_subjects = raters * np.sum(by_subject**2) / (subjects - 1)
    between_raters = subjects * np.sum(by_rater**2) / (raters - 1)
    residual = np.sum((centred - by_subject - by_rater) ** 2) / ((subjects - 1) * (raters - 1))
    total = between_subjects + (raters - 1) * residual + raters * (between_raters - residual) / subjects
    return float((between_subjects - residual) / total) if total > 0 else np.nan


def describe_agreement(value: np.ndarray, truth: np.ndarray, sd: np.ndarray) -> dict[str, float]:
    """Mean absolute error, Bland and Altman's bias and 95% limits, ICC, and the 90% interval's coverage."""
    errors = value - truth
    reach = 1.96 * errors.std(ddof=1) if len(errors) > 1 else np.nan
    return {
        "error": np.abs(errors).mean(),
        "bias": errors.mean(),
        "lower_limit": errors.mean() - reach,
        "upper_limit": errors.mean() + reach,
        "icc": intraclass_correlation(np.column_stack([value, truth])),
        "coverage": find_coverage(errors, sd)[LEVELS.index(0.9)],
    }
