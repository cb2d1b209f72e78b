"""How one figure is spread over a cohort, for the box plots in `templates/distributions.html`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

FENCE = 1.5  # an outlier lies more than so many interquartile ranges outside the quartiles, as Tukey has it
LEAST_FOR_OUTLIERS = 5  # cases; the quartiles of fewer say too little
MOST_DOTS = 100  # in a larger cohort, only the outliers get a dot
MOST_TICKS = 8
Values = TypeVar("Values", float, np.ndarray)


@dataclass(frozen=True)
class Point:
    """One case's figure."""

    case: str
    value: float
    is_outlier: bool


@dataclass(frozen=True)
class Distribution:
    """One figure of one region, over all cases that have it.

    Args:
        quartiles: The first quartile, the median and the third quartile.
        whiskers: The least and the greatest value that is no outlier.
        dots: The points to draw, with those farthest from the median first.
    """

    title: str
    count: int
    quartiles: tuple[float, ...]
    whiskers: tuple[float, float]
    dots: Sequence[Point]

    @property
    def outliers(self) -> list[Point]:
        return [point for point in self.dots if point.is_outlier]


@dataclass(frozen=True)
class Axis:
    """A scale with round ticks."""

    ticks: Sequence[float]

    @classmethod
    def covering(cls, low: float, high: float) -> "Axis":
        """Return the axis whose first and last tick are the nearest round values that hold `low` and `high`."""
        least_step = ((high - low) or abs(high) or 1) / MOST_TICKS
        power = 10 ** math.floor(math.log10(least_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least_step)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([index * step for index in range(first, last + 1)])

    def share(self, value: Values) -> Values:
        """Return where a value lies, from 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def summarise(title: str, values: Mapping[str, float]) -> Distribution:
    """Return the distribution of a figure, given for each of one or more cases."""
    first, median, third = np.percentile(list(values.values()), (25, 50, 75)).tolist()
    reach = FENCE * (third - first) if len(values) >= LEAST_FOR_OUTLIERS else math.inf
    points = [Point(case, value, not first - reach <= value <= third + reach) for case, value in values.items()]
    points.sort(key=lambda point: -abs(point.value - median))
    usual = [point.value for point in points if not point.is_outlier]
    dots = [point for point in points if point.is_outlier or len(points) <= MOST_DOTS]
    return Distribution(title, len(points), (first, median, third), (min(usual), max(usual)), dots)


def common_axis(distributions: Sequence[Distribution]) -> Axis:
    """Return an axis that holds every value of these distributions."""
    values = [value for one in distributions for value in (*one.whiskers, *(point.value for point in one.dots))]
    return Axis.covering(min(values), max(values))
