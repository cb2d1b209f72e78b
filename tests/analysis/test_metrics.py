import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_average_surface_distance, compute_dice, compute_hausdorff_distance
from scipy import ndimage

from susan.analysis.metrics import score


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
