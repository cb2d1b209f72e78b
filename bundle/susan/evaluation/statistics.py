"""Summaries and paired tests of one value a subject. NaN is no value; infinity is the worst one, and counts."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 10_000
RESAMPLES_AT_ONCE = 1000  # this bounds memory
INTERVAL = (2.5, 97.5)
DECIMALS = 12  # differences that are equal but for rounding are ties


class Summary(NamedTuple):
    """The mean and the median over subjects, each with its 95% interval."""

    subjects: int
    mean: float = math.nan
    sd: float = math.nan
    mean_low: float = math.nan
    mean_high: float = math.nan
    median: float = math.nan
    median_low: float = math.nan
    median_high: float = math.nan


class Difference(NamedTuple):
    """How two methods differ on the same subjects, with the 95% interval and the p of that."""

    subjects: int
    difference: float = math.nan  # the mean of first minus second
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


@np.errstate(invalid="ignore")
def summarise(values: np.ndarray) -> Summary:
    """Return the summary of one value a subject."""
    values = values[~np.isnan(values)]
    if not len(values):
        return Summary(0)
    sd = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    mean = float(values.mean())
    median = float(np.median(values))
    return Summary(
        len(values), mean, sd, *_bootstrap_interval(values, np.mean), median, *_bootstrap_interval(values, np.median)
    )


@np.errstate(invalid="ignore")
def compare_paired(first: np.ndarray, second: np.ndarray) -> Difference:
    """Compare two methods by the two-sided Wilcoxon signed-rank test, which leaves out differences of zero."""
    differences = np.where(first == second, 0, first - second).round(DECIMALS)
    differences = differences[~np.isnan(differences)]
    if not len(differences):
        return Difference(0)
    p = float(stats.wilcoxon(np.nan_to_num(differences[differences != 0])).pvalue) if differences.any() else 1.0
    return Difference(len(differences), float(differences.mean()), *_bootstrap_interval(differences, np.mean), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return each p with Holm's correction for all the others that are not NaN."""
    raw = np.array(p_values, float)
    order = raw.argsort()[: np.count_nonzero(~np.isnan(raw))]
    raw[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return raw.tolist()


def _bootstrap_interval(values: np.ndarray, statistic: Callable[..., np.ndarray]) -> tuple[float, float]:
    """Return the 95% interval of a seeded percentile bootstrap. One subject has none."""
    if len(values) < 2:
        return math.nan, math.nan
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        resampled = stats.bootstrap(
            [values],
            statistic,
            n_resamples=RESAMPLES,
            batch=RESAMPLES_AT_ONCE,
            method="percentile",
            random_state=np.random.default_rng(0),
        ).bootstrap_distribution
    # scipy's own interval interpolates between resamples, which gives NaN beside an infinite distance.
    low, high = np.percentile(resampled, INTERVAL, method="inverted_cdf")
    return float(low), float(high)
