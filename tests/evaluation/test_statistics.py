import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from susan.evaluation.statistics import compare_paired, holm, summarise


def test_holm_has_its_textbook_values_and_skips_what_was_not_tested():
    assert holm([0.01, math.nan, 0.04, 0.03, 0.9]) == pytest.approx([0.04, math.nan, 0.09, 0.09, 0.9], nan_ok=True)


def test_the_interval_is_that_of_a_normal_mean():
    values = np.random.default_rng(0).normal(5, 2, 400)
    found, reach = summarise(values), 1.96 * values.std(ddof=1) / 20
    assert (found.mean_low, found.mean_high) == pytest.approx((found.mean - reach, found.mean + reach), abs=0.01)
    assert math.isnan(summarise(values[:1]).mean_low) and summarise(np.array([math.nan])).subjects == 0


def test_an_infinite_distance_is_the_largest_difference_and_two_are_a_tie():
    first, second = np.array([1, 2, 3, 4, math.inf, math.inf]), np.array([1.1, 2.2, 3.3, 4.4, 5, math.inf])
    found = compare_paired(first, second)
    assert found.subjects == 6 and found.difference == math.inf
    assert found.p == pytest.approx(2 * 10 / 32)  # ten of the 32 sign patterns have a rank sum of 5 or less
    assert summarise(first).mean == math.inf and summarise(first).median == 3.5


@given(st.integers(0, 999), st.integers(2, 30))
def test_swapping_the_methods_turns_the_difference_and_keeps_p(seed, count):
    a, b = np.random.default_rng(seed).random((2, count))
    there, back = compare_paired(a, b), compare_paired(b, a)
    assert there.low <= there.difference <= there.high
    assert (there.difference, there.p) == pytest.approx((-back.difference, back.p))
