import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from susan.knee.shape.trilinear import trilinear


@given(st.tuples(*[st.integers(1, 6)] * 3), st.sampled_from([0, 7, 20_000]), st.sampled_from("CF"))
def test_it_is_scipys_inside_and_beyond_the_edges(shape, count, order):
    random = np.random.default_rng(count)
    array, where = np.asarray(random.random(shape, np.float32), order=order), random.uniform(-2, 8, (3, count, 2))
    assert np.allclose(
        trilinear(array, where), ndimage.map_coordinates(array, where, order=1, mode="nearest"), atol=1e-5
    )
