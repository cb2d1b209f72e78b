from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from susan.analysis.metrics import dice
from susan.knee.simulation.acquisition import AcquisitionRanges, acquire
from susan.knee.simulation.draws import Draws
from susan.knee.simulation.fine_scans import AS_DRAWN, scan_finely
from susan.knee.simulation.joint_layers import JointRanges, draw_joint
from susan.knee.simulation.joint_signal import SignalRanges, draw_sequences, excite
from susan.knee.simulation.scans import Protocol, labels_of
from susan.knee.simulation.stacks import Stacks
from susan.knee.simulation.tissues import SPACING, Tissue


def around_joint(knee, count=1, thickness_mm=1.0):
    """One slice of 48 mm through the middle of a tibial plate, `count` times."""
    sites = knee.cartilage_sites[1]
    plate = sites[sites[:, 0] < sites[:, 0].mean()].mean(0) * SPACING
    centres = torch.tensor(plate, dtype=torch.float32).expand(count, 3)
    axes = torch.eye(3).expand(count, 3, 3)
    return Stacks(
        [knee] * count, centres, axes, torch.zeros(count, 1), torch.full([count], thickness_mm), (160, 160), 0.3
    )


@given(st.integers(0, 1000), st.floats(0.6, 5))
def test_the_tissues_of_a_pixel_fill_it(layered_knee, seed, thickness_mm):
    stacks = around_joint(layered_knee, thickness_mm=thickness_mm)
    joint = draw_joint(stacks, JointRanges(), Draws(seed, 1))
    parts = torch.stack([joint.bone, joint.cartilage, joint.lost, joint.film, joint.outside])
    assert parts.min() >= 0 and torch.allclose(parts.sum(0), torch.tensor(1.0), atol=1e-4)
    assert (joint.marrow <= joint.bone).all()
    assert torch.allclose(joint.labels(stacks, slice(0, 1)).sum(1), torch.tensor(1.0), atol=1e-4)


@pytest.mark.parametrize("factor", [0.4, 1.3])
def test_cartilage_has_the_thickness_that_is_asked_for_and_the_joint_stays_closed(layered_knee, factor):
    stacks, sound = around_joint(layered_knee), replace(AS_DRAWN, defects=0)
    usual, changed = (draw_joint(stacks, replace(sound, thickness=(f, f)), Draws(0, 1)) for f in (1, factor))
    assert float(changed.cartilage.sum() / usual.cartilage.sum()) == pytest.approx(factor, abs=0.08)
    assert float((changed.bone + changed.cartilage - usual.bone - usual.cartilage).abs().mean()) < 0.002


def test_without_fat_suppression_no_cartilage_is_as_bright_as_fat(layered_knee):
    stacks, draws, ranges = around_joint(layered_knee, 12), Draws(0, 12), SignalRanges(chemical_shift_mm=0)
    joint, sequences = draw_joint(stacks, JointRanges(), draws), draw_sequences(ranges, draws, "pd")
    share_of_fat = excite(stacks, joint, sequences, ranges, draws) / sequences.fat(Tissue.FAT)
    assert share_of_fat[joint.cartilage.amin(1, keepdim=True) > 0.99].quantile(0.99) < 0.85


@pytest.mark.parametrize(("period_mm", "kept"), [(3.0, 1.0), (0.75, 0.0)])
def test_detail_finer_than_the_acquired_pixel_is_lost(period_mm, kept):
    ranges = AcquisitionRanges((0.6, 0.6), (1, 1), (0.04, 0.04), (0, 0), (0, 0), (1e-5, 1e-5), (0, 0))
    stripes = (2 + torch.cos(2 * torch.pi * 0.3 * (torch.arange(80) + 0.5) / period_mm)).expand(1, 1, 80, 80)
    image = acquire(stripes, torch.ones(1), torch.zeros(1), 0.3, ranges, Draws(0, 1), torch.Generator())
    assert float(image.mean()) == pytest.approx(2, abs=0.01)
    assert float(image.std() / stripes.std()) == pytest.approx(kept, abs=0.02)


def test_a_whole_scan_lies_where_its_knee_does_and_has_its_defects(layered_knee):
    image, codes, contrast = scan_finely(layered_knee, Protocol("t2-fs", spacing_mm=4.8, field_mm=100), 1, [10.0] * 3)
    to_map = np.linalg.inv(layered_knee.grid.affine) @ image.grid.affine
    coarse = ndimage.affine_transform(labels_of(layered_knee.codes), to_map, output_shape=codes.shape, order=0)
    scores = [dice(labels_of(codes) == label, coarse == label) for label in range(1, 5)]
    assert min(scores[::2]) > 0.98 and min(scores[1::2]) > 0.8, scores
    holes, cartilage = codes == Tissue.DEFECT, np.isin(labels_of(codes), (2, 4))
    assert np.isin(coarse[holes], (2, 4)).mean() > 0.8 and holes.sum() > 150
    assert np.median(image.array[holes]) > 1.4 * np.median(image.array[cartilage]) and contrast > 1.4
