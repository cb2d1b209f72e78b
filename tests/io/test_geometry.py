import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nibabel.orientations import apply_orientation

from builders import AXIS_ORDERS, affine, noise
from susan.errors import ScanError
from susan.io.geometry import Grid
from susan.io.volume import Volume


@given(st.tuples(*[st.sampled_from([0.4, 0.45, 0.48, 3.0])] * 3), st.tuples(*[st.floats(-3.1, 3.1)] * 3))
@example((1, 1, 1), (np.pi / 4, 0, 0))
@example((1, 1, 3), (np.pi / 4, 0, 0))
def test_slice_order_is_the_same_in_all_axis_orders(spacing, angles):
    volume = Volume(noise(), Grid(noise().shape, affine(spacing, angles)))
    for order in AXIS_ORDERS:
        turned = Volume(apply_orientation(volume.array, order), volume.grid.reordered(order))
        assert np.array_equal(turned.in_slice_order(), volume.in_slice_order())
        assert np.array_equal(turned.on(volume.grid), volume.array)


@pytest.mark.parametrize(
    ("spacing", "plane"),
    [((1, 1, 1), "sagittal"), ((1, 1, 1.19), "sagittal"), ((1, 1, 1.2), "axial"), ((0.4, 3, 0.5), "coronal")],
)
def test_slices_lie_across_the_coarse_axis_or_left_right(spacing, plane):
    assert Grid((9, 9, 9), affine(spacing)).plane == plane


def test_a_shifted_grid_is_another_grid():
    with pytest.raises(ScanError, match=r"0\.5 mm apart"):
        Grid((9, 9, 9), affine()).order_to_match(Grid((9, 9, 9), affine(origin=(5.5, -7, 11))))
