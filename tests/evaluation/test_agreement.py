import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from susan.evaluation.agreement import measure_agreement


@given(st.integers(0, 999), st.integers(3, 20))
def test_icc_is_that_of_a_two_way_analysis_of_variance(seed, count):
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 1)) + random.normal((0, 0.4), 0.5, (count, 2))
    cases, raters = 2 * values.mean(1).var(ddof=1), count * values.mean(0).var(ddof=1)
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    error = np.square(residuals).sum() / (count - 1)
    found = measure_agreement(*values.T)
    assert found.icc == pytest.approx((cases - error) / (cases + error + 2 * (raters - error) / count))
    assert found.slope == pytest.approx(np.polyfit(*values.T, 1)[0])


def test_bias_and_limits_and_what_too_few_cases_leave_open():
    found = measure_agreement(np.array([1.0, 2, 3]), np.array([2.0, 4, 6]))
    assert (found.bias, found.low, found.high, found.slope) == pytest.approx((2, 0.04, 3.96, 2))
    one = measure_agreement(np.array([1.0]), np.array([1.5]))
    assert one.bias == 0.5 and np.isnan([one.low, one.slope, one.icc]).all()
