"""Summaries and paired tests of one value a subject. NaN is no value; infinity is the worst one, and counts."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 10_000
INTERVAL = (2.5, 97.5)
DECIMALS = 12  # differences that are equal but for rounding are ties


class Summary(NamedTuple):
    subjects: int
    mean: float = math.nan
    sd: float = math.nan
    mean_low: float = math.nan
    mean_high: float = math.nan
    median: float = math.nan
    median_low: float = math.nan
    median_high: float = math.nan


class Difference(NamedTuple):
    subjects: int
    difference: float = math.nan  # the mean of first minus second
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


@np.errstate(invalid="ignore")
def summarise(values: np.ndarray) -> Summary:
    values = values[~np.isnan(values)]
    if not len(values):
        return Summary(0)
    sd = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    mean = float(values.mean())
    median = float(np.median(values))
    return Summary(len(values), mean, sd, *_interval(values, np.mean), median, *_interval(values, np.median))


@np.errstate(invalid="ignore")
def paired(first: np.ndarray, second: np.ndarray) -> Difference:
    """With the two-sided Wilcoxon signed-rank test, which leaves out differences of zero."""
    differences = np.where(first == second, 0, first - second).round(DECIMALS)
    differences = differences[~np.isnan(differences)]
    if not len(differences):
        return Difference(0)
    p = float(stats.wilcoxon(np.nan_to_num(differences[differences != 0])).pvalue) if differences.any() else 1.0
    return Difference(len(differences), float(differences.mean()), *_interval(differences, np.mean), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p, corrected for all the others that are not NaN."""
    raw = np.array(p_values, float)
    order = raw.argsort()[: np.count_nonzero(~np.isnan(raw))]
    raw[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return raw.tolist()


def _interval(values: np.ndarray, statistic: Callable[..., np.ndarray]) -> tuple[float, float]:
    """The percentile bootstrap, seeded. One subject has none."""
    if len(values) < 2:
        return math.nan, math.nan
    random = np.random.default_rng(0)
    blocks = 10
    drawn = [statistic(random.choice(values, (RESAMPLES // blocks, len(values))), axis=1) for _ in range(blocks)]
    low, high = np.percentile(drawn, INTERVAL, method="inverted_cdf")
    return float(low), float(high)
