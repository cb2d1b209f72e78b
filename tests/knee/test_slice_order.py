import numpy as np
from scipy import ndimage

from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.slice_order import MANY, MAX_GAP, order_doubts, order_signs


def thin_slices(steps):
    """A smooth volume, whose slices are said to be 1 mm apart and truly lie those steps apart."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 60, 60)), (40, 1, 1))
    array = smooth[np.cumsum(steps)]
    return Volume(array, Grid(array.shape, np.diag([1, 2.5, 2.5, 1])))


def test_a_jump_in_thin_slices_is_doubted_unless_they_ripple_as_interpolated_ones_do():
    even = np.full(30, 10)
    rippling = np.tile([10, 10, 14], 10)
    for steps, doubts in ((even, 1), (rippling, 0)):
        steps[14] = 18
        scan = thin_slices(steps)
        assert 0 < np.count_nonzero(order_signs(scan).gap > MAX_GAP) < MANY
        assert len(order_doubts(scan, np.ones(30, bool))) == doubts
