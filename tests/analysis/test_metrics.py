import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_average_surface_distance, compute_dice, compute_hausdorff_distance
from nibabel.orientations import apply_orientation
from scipy import ndimage

from builders import AXIS_ORDERS
from susan.analysis.metrics import score
from susan.evaluation.label_scores import score_labels
from susan.io.geometry import Grid
from susan.io.volume import Volume
from susan.knee.morphometry.compartments import central_slices


def test_parallel_plates_have_known_scores():
    a, b = np.zeros((2, 6, 6, 9), bool)
    a[..., 2] = b[..., 5] = True
    assert score(a, b, (0.3, 0.3, 4)) == (0, 1, 12, 12)
    b[..., 2] = True
    assert score(a, b, (0.3, 0.3, 4)) == pytest.approx((2 / 3, 1 / 2, 4, 12))


def test_empty_masks_are_not_hidden():
    empty, full = np.zeros((4, 4, 4), bool), np.ones((4, 4, 4), bool)
    assert score(empty, full, (1, 1, 1)) == (0, 1, math.inf, math.inf)
    assert np.isnan(score(empty, empty, (1, 1, 1))).all()


@given(st.integers(0, 999), st.tuples(*[st.floats(0.2, 5)] * 3))
def test_scores_are_symmetric_and_agree_with_monai(seed, spacing):
    a, b = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 14, 12, 10)), (0, 1, 1, 1)) > 0.1
    ours = score(a, b, spacing)
    pair = [torch.from_numpy(mask)[None, None] for mask in (a, b)]
    assert ours == pytest.approx(score(b, a, spacing))
    assert ours.voe == pytest.approx(1 - (a & b).sum() / (a | b).sum())
    assert ours.dice == pytest.approx(compute_dice(*pair).item())
    assd = compute_average_surface_distance(*pair, True, symmetric=True, spacing=spacing)
    assert ours.assd_mm == pytest.approx(assd.item(), rel=1e-4)
    hd95 = compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
    assert ours.hd95_mm == pytest.approx(hd95.item(), rel=1e-4)


def plates():
    """Slices of 2 mm. Tibial plates are centred on 7 and 27, condyles on 8 and 26, and the trochlea lies in front."""
    labels = np.zeros((36, 40, 12), np.uint8)
    labels[2:13, 10:30, 3] = labels[22:33, 10:30, 3] = 4
    labels[4:13, 5:30, 5] = labels[22:31, 5:30, 5] = labels[10:25, 30:38, 5] = 2
    return Volume(labels, Grid(labels.shape, np.diag([2.0, 1, 1, 1])))


@given(st.sampled_from(AXIS_ORDERS))
def test_central_voe_is_that_of_three_slices_in_each_compartment(order):
    truth = plates()
    mask = truth.array.copy()
    mask[6] = mask[:5] = mask[14:20] = 0  # one of the six tibial slices, and none of the femoral ones
    mask[25][mask[25] == 2] = mask[7][mask[7] == 2] = 0
    turned = Volume(apply_orientation(truth.array, order), truth.grid.reordered(order))
    found = score_labels(apply_orientation(mask, order), turned, (1, 2, 4))
    femoral = (truth.array[[7, 25]] == 2).sum() / (truth.array[[7, 8, 9, 25, 26, 27]] == 2).sum()
    assert (found[4]["central_voe"], found[2]["central_voe"]) == pytest.approx((1 / 6, femoral))
    assert "central_voe" not in found[1]


def test_one_compartment_has_no_central_voe():
    truth = plates()
    truth.array[18:] = 0
    assert central_slices(truth) == {}
