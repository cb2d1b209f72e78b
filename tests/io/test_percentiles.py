import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from susan.io.percentiles import end_percentiles


@given(
    st.integers(0, 999), st.sampled_from([1, 2, 50, 300_001]), st.sampled_from([0, 0.05, 0.5, 30]), st.integers(0, 2)
)
def test_they_are_numpys(seed, size, percent, kind):
    values = np.random.default_rng(seed).normal(size=size).astype(np.float32)
    values = [values, values.round().clip(min=0), values + 50 * (np.arange(size) % 3 == 0)][
        kind
    ]  # ties; a fooled sample
    assert end_percentiles(values, percent) == pytest.approx(
        np.percentile(values, [percent, 100 - percent]), 1e-4, 1e-4
    )
